#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include "sampan/base/thread_pool.h"

int main(int argc, char** argv) {
  sampan::allow_oversubscription(true);
  return doctest::Context(argc, argv).run();
}
