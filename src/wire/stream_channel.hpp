// The one implementation of Channel, over a plain or a TLS stream.
#pragma once

#include <sys/socket.h>

#include <array>
#include <asio/write.hpp>

#include "wire/channel.hpp"
#include "wire/frames.hpp"
#include "wire/loop_core.hpp"

namespace watchbill {

template <typename Stream>
class StreamChannel final : public Channel,
                            public std::enable_shared_from_this<StreamChannel<Stream>> {
 public:
  template <typename... Arguments>
  explicit StreamChannel(Arguments&&... arguments)
      : stream_(std::forward<Arguments>(arguments)...) {}

  Stream& stream() { return stream_; }

  void listen(OnMessage on_message, OnClosed on_closed) override {
    const bool reading = on_message_ != nullptr;
    on_message_ = std::make_shared<OnMessage>(std::move(on_message));
    on_closed_ = std::move(on_closed);
    if (!reading) read();
  }

  void send(const Json& message) override {
    if (closed_) return;
    append_frame(queued_, message);
    if (writing_.empty()) write();
  }

  void stop_reading() override { shutdown(stream_.lowest_layer().native_handle(), SHUT_RD); }

  void close() override {
    closed_ = true;
    std::error_code ignored;
    stream_.lowest_layer().close(ignored);  // NOLINT(bugprone-unused-return-value)
  }

 private:
  void read() {
    stream_.async_read_some(asio::buffer(block_), [self = this->shared_from_this()](
                                                      std::error_code error, std::size_t size) {
      if (self->closed_) return;
      if (error) return self->end(error.message());
      self->frames_.feed({self->block_.data(), size});
      self->deliver();
    });
  }

  void deliver() {
    while (!closed_) {
      std::optional<Json> message;
      try {
        message = frames_.next();
      } catch (const BadFrame& bad) {
        return end(bad.what());
      }
      if (!message) return read();
      const auto handler = on_message_;  // it may hand the channel on to another
      (*handler)(std::move(*message));
    }
  }

  void write() {
    writing_.swap(queued_);
    asio::async_write(stream_, asio::buffer(writing_),
                      [self = this->shared_from_this()](std::error_code error, std::size_t) {
                        self->writing_.clear();
                        if (error) self->queued_.clear();
                        if (!self->queued_.empty()) self->write();
                      });
  }

  void end(const std::string& why) {
    close();
    on_closed_(why);
  }

  Stream stream_;
  std::shared_ptr<OnMessage> on_message_;
  OnClosed on_closed_;
  FrameReader frames_;
  std::array<char, 16384> block_;
  std::string writing_;
  std::string queued_;
  bool closed_ = false;
};

}  // namespace watchbill
