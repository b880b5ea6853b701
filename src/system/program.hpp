#pragma once

#include <string>
#include <vector>

/// What only a program may do to its process, and never the library.
namespace tarn {

/// Readies the console for UTF-8, and returns the arguments in it, without the program's name.
std::vector<std::string> start_program(int count, char** arguments);

/// A write past the limit on file sizes, or into a closed pipe, then fails as on a full disk, also in a driver.
void ignore_write_signals();

/// From now on, Ctrl-C or a request to end makes `is_stop_requested` true. A second of its kind ends the program.
void catch_stop_requests();
bool is_stop_requested();

}  // namespace tarn
