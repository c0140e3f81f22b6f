name: watchbill
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python >=3.11,<3.15
  - pip
  # Building
  - cxx-compiler
  - cmake >=3.25
  - ninja
  - scikit-build-core
  - nanobind
  - asio
  - cli11
  - fmt
  - libhwloc
  - libseccomp
  - nlohmann_json
  - openssl
  # Running
  - cloudpickle
  - dask-core
  - distributed >=2025.9.1
  - f90nml
  - jinja2
  - pooch
  - tblib
  - threadpoolctl
  - tqdm
  # Analysis
  - matplotlib-base
  - netcdf4
  - numpy
  - pyarrow
  - xarray
  # Testing
  - gtest
  - gmock
  - rapidcheck
  - hypothesis
  - ipykernel
  - psutil
  - pyte
  - pytest
  - pytest-timeout
  - selenium
  # The manual
  - furo
  - myst-parser
  - sphinx >=8.1
  # Linting
  - clang-22 # the compiler headers that clang-tidy reads
  - clang-tools 22.*
  - mypy
  - ruff
  - pip:
      - import-linter
      - numba # for the tests; its wheels follow new Pythons and NumPys sooner
      - tranche
