// Reads and writes on open files.
#pragma once

namespace watchbill::observe {

// Fortran opens every file for both reading and writing, so such an opening says nothing until the
// file is used. Has its first read and its first write noted. Returns false if that cannot be done.
bool await_use(int descriptor);

}  // namespace watchbill::observe
