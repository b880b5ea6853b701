// std::call_once and std::future pass their function through these. MinGW's libstdc++ has them in GCC's emulated
// thread storage, which clang's code cannot reach.
#include <mutex>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming, bugprone-std-namespace-modification)
namespace std {
__thread void* __once_callable;
__thread void (*__once_call)();
extern "C" void __once_proxy() { __once_call(); }
}  // namespace std
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming, bugprone-std-namespace-modification)
