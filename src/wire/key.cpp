#include "wire/key.hpp"

#include <openssl/ec.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <memory>
#include <stdexcept>

namespace watchbill {
namespace {

void require(bool succeeded) {
  if (!succeeded) throw std::runtime_error("OpenSSL could not make the run's key");
}

template <typename Object, typename Free>
auto own(Object* object, Free free) {
  require(object != nullptr);
  return std::unique_ptr<Object, Free>(object, free);
}

}  // namespace

std::string make_key() {
  constexpr long year = 365L * 24 * 3600;  // either side of now: nodes' clocks may differ
  const auto key = own(EVP_EC_gen("P-256"), EVP_PKEY_free);
  const auto owned = own(X509_new(), X509_free);
  X509* certificate = owned.get();
  X509_set_version(certificate, X509_VERSION_3);
  ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1);
  X509_gmtime_adj(X509_getm_notBefore(certificate), -year);
  X509_gmtime_adj(X509_getm_notAfter(certificate), year);
  X509_NAME* name = X509_get_subject_name(certificate);
  X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC,
                             reinterpret_cast<const unsigned char*>("watchbill"), -1, -1, 0);
  X509_set_issuer_name(certificate, name);
  X509_set_pubkey(certificate, key.get());
  require(X509_sign(certificate, key.get(), EVP_sha256()) > 0);

  const auto text = own(BIO_new(BIO_s_mem()), BIO_free);
  require(PEM_write_bio_PrivateKey(text.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) ==
          1);
  require(PEM_write_bio_X509(text.get(), certificate) == 1);
  char* bytes = nullptr;
  const auto size = BIO_get_mem_data(text.get(), &bytes);
  return {bytes, static_cast<std::size_t>(size)};
}

}  // namespace watchbill
