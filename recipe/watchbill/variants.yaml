python: ["3.11", "3.12", "3.13", "3.14"]
c_stdlib: [sysroot]
c_stdlib_version: ["2.28"]
