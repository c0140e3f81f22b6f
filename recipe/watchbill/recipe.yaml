package:
  name: watchbill
  version: 0.1.0

source:
  path: ../..

build:
  number: 0
  skip: not linux
  script: CMAKE_GENERATOR=Ninja ${{ PYTHON }} -m pip install . --no-deps --no-build-isolation -v
  python:
    entry_points:
      - watchbill = watchbill.__main__:main

requirements:
  build:
    - ${{ compiler('cxx') }}
    - ${{ stdlib('c') }}
    - cmake >=3.25
    - ninja
  host:
    - python
    - pip
    - scikit-build-core >=0.11
    - nanobind >=2.8
    - asio
    - cli11
    - fmt
    - libhwloc
    - libseccomp
    - nlohmann_json
    - openssl
  run:
    - python
    - cloudpickle >=3
    - distributed >=2025.9.1
    - f90nml
    - jinja2
    - pooch
    - tblib >=3
    - threadpoolctl >=3
    - tqdm
    - tranche >=0.4

tests:
  - python:
      imports: [watchbill]
  - script: watchbill run examples/ocean_analysis.py -w work
    files:
      source: [examples/]
    requirements:
      run: [matplotlib-base, netcdf4, xarray]

about:
  summary: Run a suite of scientific steps over every node of an HPC allocation
  license: BSD-3-Clause
  license_file: LICENSE
