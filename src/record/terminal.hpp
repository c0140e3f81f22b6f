// Standard output: lines that stay, and below them, on a terminal, a few that are redrawn. All text
// passes through `harmless` here, so no caller can forget it.
#pragma once

#include <string>
#include <vector>

namespace watchbill {

enum class Tone { plain, strong, faint, good, bad, warning };

struct Phrase {
  Phrase(std::string text, Tone tone = Tone::plain) : text(std::move(text)), tone(tone) {}
  Phrase(const char* text, Tone tone = Tone::plain) : text(text), tone(tone) {}
  std::string text;
  Tone tone;
};

using Line = std::vector<Phrase>;
using Lines = std::vector<Line>;

std::string plain_text(const Line& line);

class Terminal {
 public:
  Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal() { show({}); }

  [[nodiscard]] bool interactive() const { return interactive_; }

  struct Size {
    std::size_t columns = 80;
    std::size_t rows = 24;
  };
  [[nodiscard]] static Size size();

  // In one write, so that nothing else comes between them.
  void print(const Lines& lines);

  // Replaces the redrawn lines, cutting them to fit. Does nothing unless interactive.
  void show(const Lines& lines);

 private:
  [[nodiscard]] std::string styled(const Line& line, std::size_t columns) const;
  [[nodiscard]] std::string erasure() const;

  bool interactive_;
  bool colour_;
  std::string shown_;
  std::vector<std::size_t> shown_widths_;
};

}  // namespace watchbill
