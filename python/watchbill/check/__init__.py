"""Checks that steps keep the rules which make them safe side by side. The tracer and the judging
are in C++; here is what must look inside Python."""
