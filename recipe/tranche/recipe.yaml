# watchbill's one dependency that conda-forge lacks.
package:
  name: tranche
  version: 0.6.1

build:
  number: 0
  noarch: python
  script: env -u PIP_NO_INDEX ${{ PYTHON }} -m pip install --no-deps "tranche==$PKG_VERSION"

requirements:
  host: [python >=3.11, pip]
  run: [python >=3.11]

tests:
  - python:
      imports: [tranche]

about:
  summary: Layered config files that remember where each option came from
  license: BSD-3-Clause
