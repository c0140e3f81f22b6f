#include "wire/frames.hpp"

#include "fuzz.hpp"

// The bytes arrive in two reads, as they may from a socket.
void watchbill::fuzz(std::string_view input) {
  FrameReader reader;
  try {
    for (const auto bytes : {input.substr(0, input.size() / 2), input.substr(input.size() / 2)}) {
      reader.feed(bytes);
      while (const auto message = reader.next()) require(message->at("type").is_string());
    }
  } catch (const BadFrame& fault) {
    require(*fault.what() != '\0');
  }
}
