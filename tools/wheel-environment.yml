# What tools/build-wheel needs to make a wheel for glibc 2.28 and later. Add the Python to build for.
name: watchbill-wheel
channels:
  - conda-forge
  - nodefaults
dependencies:
  - pip
  - gxx
  - sysroot_linux-64 2.28.*
  - cmake >=3.25
  - ninja
  - asio
  - cli11
  - fmt
  - libhwloc
  - libseccomp
  - libxml2-16 2.15.4 hbdfff7e_* # for hwloc; this build needs no ICU, and so no recent libstdc++
  - nlohmann_json
  - openssl
