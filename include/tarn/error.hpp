#pragma once

#include <stdexcept>

namespace tarn {

/// A fault in an argument, a configuration, a file or the chosen device. The message names the place and the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace tarn
