#include "c/guard.hpp"

#include <array>
#include <cstdio>

#include "tarn/error.hpp"
#include "tarn/version.hpp"

namespace tarn::c {
namespace {

/// Of a fixed size, so that reporting cannot fail.
thread_local std::array<char, 4096> last_error{};

}  // namespace

tarn_status report_exception(const char* function) noexcept {
  const auto report = [&](tarn_status status, const char* cause) {
    std::snprintf(last_error.data(), last_error.size(), "%s: %s", function, cause);
    return status;
  };
  try {
    throw;
  } catch (const Error& error) {
    return report(TARN_ERROR, error.what());
  } catch (const std::system_error& refusal) {
    return report(TARN_ERROR, refusal.what());
  } catch (const std::bad_alloc&) {
    return report(TARN_OUT_OF_MEMORY, "out of memory");
  } catch (const Diverged& error) {
    return report(TARN_DIVERGED, error.what());
  } catch (const std::exception& error) {
    return report(TARN_INTERNAL_ERROR, error.what());
  } catch (...) {
    return report(TARN_INTERNAL_ERROR, "an unknown exception");
  }
}

void refuse(const char* argument, const char* cause) { throw Error(std::string(argument) + " " + cause); }

}  // namespace tarn::c

const char* tarn_last_error() { return tarn::c::last_error.data(); }

const char* tarn_version() { return tarn::version().data(); }
