// TLS 1.3 between holders of the run's key, and nobody else.
#pragma once

#include <asio/ssl.hpp>
#include <string>

namespace watchbill {

inline asio::ssl::context tls_context(const std::string& key) {
  asio::ssl::context context(asio::ssl::context::tlsv13);
  context.use_certificate(asio::buffer(key), asio::ssl::context::pem);
  context.use_private_key(asio::buffer(key), asio::ssl::context::pem);
  context.add_certificate_authority(asio::buffer(key));
  context.set_verify_mode(asio::ssl::verify_peer | asio::ssl::verify_fail_if_no_peer_cert);
  SSL_CTX_set_num_tickets(context.native_handle(), 0);
  return context;
}

}  // namespace watchbill
