# What watchbill is measured against. `make bench` puts it in .peers/.
name: watchbill-peers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python 3.13.* # the newest that every peer supports
  - pip
  - dask-core 2026.8.*
  - distributed 2026.8.*
  - matplotlib-base
  - netcdf4
  - numpy
  - psutil
  - pyarrow
  - xarray
  - pip:
      - dragonhpc==0.15.0
      - frisky==0.7.2
      - hyperqueue==0.27.0
      - loky==3.7.0
      - parsl==2026.11.30
      - ray==2.61.0
      - snakemake==9.27.2
