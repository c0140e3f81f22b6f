#include "fuzz.hpp"
#include "pool/payload.hpp"
#include "pool/records.hpp"

void watchbill::fuzz(std::string_view input) {
  try {
    while (const auto record = pool::take_record(input)) {
      if (record.kind != pool::Kind::payload) continue;
      const auto body = record.body;
      const auto parts = pool::unpack_payload(body);
      for (const auto& views : {parts.pickle, parts.buffers}) {
        for (const auto view : views) {
          require(view.begin() >= body.begin() && view.end() <= body.end());
        }
      }
    }
  } catch (const pool::BadRecord& fault) {
    require(*fault.what() != '\0');
  }
}
