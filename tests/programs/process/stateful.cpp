// A library that the wrappers have not built. Its thread-local at a fixed place keeps it out of images.
#include <stdexcept>

static __thread int calls __attribute__((tls_model("initial-exec")));
static int sum;

extern "C" int add(int value) { return calls++, sum += value; }

#ifdef THROWS
void fail() { throw std::runtime_error("from the library"); }
#endif
