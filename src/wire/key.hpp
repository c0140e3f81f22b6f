// The secret that lets a process join a run.
#pragma once

#include <string>

namespace watchbill {

// A new P-256 key and its self-signed certificate, as PEM. Every process of the run uses it as
// authority, certificate and key at once, so a handshake succeeds only between holders.
std::string make_key();

}  // namespace watchbill
