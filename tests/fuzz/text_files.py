"""libFuzzer, through Atheris, on the parsers that are in Python: suite files and config files."""

import sys
import tempfile
from pathlib import Path

import atheris

sys.path.append(str(Path(__file__).parents[1]))
with atheris.instrument_imports(include=["watchbill", "tranche", "configparser"]):
    from suites.any_file import check_config_file, check_suite_file


def main():
    with tempfile.NamedTemporaryFile() as temporary:
        file = Path(temporary.name)

        def fuzz(contents):
            file.write_bytes(contents)
            check_config_file(file)
            check_suite_file(file)

        atheris.Setup(sys.argv, fuzz)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
