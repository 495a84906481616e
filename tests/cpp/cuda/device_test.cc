#include <numeric>
#include <thread>

#include "rig.h"
#include "sampan/backend/attention.h"
#include "sampan/backend/batch_norm.h"
#include "sampan/backend/cells.h"
#include "sampan/backend/convolution.h"
#include "sampan/backend/crf.h"
#include "sampan/backend/ctc.h"
#include "sampan/backend/elementwise.h"
#include "sampan/backend/layer_norm.h"
#include "sampan/backend/pooling.h"
#include "sampan/backend/self_attention.h"
#include "sampan/backend/update.h"

namespace sampan::test {
namespace {

// A block that is released at the end of a test.
struct Block {
  Block(Gpu& owner, const std::vector<Real>& items)
      : gpu(owner),
        size(items.size()),
        data(static_cast<Real*>(gpu.allocate_copy(items.data(), size * sizeof(Real)))) {}
  ~Block() { gpu.release(data); }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  std::vector<Real> read() const {
    std::vector<Real> items(size);
    gpu.download(items.data(), data, size * sizeof(Real));
    return items;
  }

  Gpu& gpu;
  std::size_t size;
  Real* data;
};

void double_items(Real* items, Index count) {
  const ElementwiseProgram twice{1, {{.opcode = Opcode::kAdd, .a = 0, .b = 0}}, {1}};
  const Operand input{items};
  module().backend.elementwise->run(twice, {&input, 1}, {&items, 1}, 1, count);
}

TEST_CASE("the module matches the engine and sets every kernel") {
  CHECK(module().version == GpuModule::kVersion);
  CHECK(module().real_bytes == sizeof(Real));
  // A table may end in kernels for chunks, which only the CPU has.
  const auto check_table = [](const auto* table, std::size_t chunks_offset = SIZE_MAX) {
    const auto* const entries = reinterpret_cast<void* const*>(table);
    const std::size_t bytes = std::min(sizeof(*table), chunks_offset);
    CHECK(std::count(entries, entries + (bytes / sizeof(void*)), nullptr) == 0);
  };
  const Backend& backend = module().backend;
  check_table(backend.elementwise);
  check_table(backend.rows);
  check_table(backend.cells);
  check_table(backend.update);
  check_table(backend.matmul);
  check_table(backend.attention);
  check_table(backend.self_attention);
  check_table(backend.layer_norm);
  check_table(backend.convolution, offsetof(ConvolutionKernels, convolve_chunks));
  check_table(backend.pooling);
  check_table(backend.batch_norm, offsetof(BatchNormKernels, moments_chunks));
  check_table(backend.crf);
  check_table(backend.ctc);
}

TEST_CASE("copies larger than the pinned memory arrive whole") {
  std::vector<Real> items((std::size_t{17} << 20) / sizeof(Real));
  std::iota(items.begin(), items.end(), 0);
  const Block block(first_gpu(), items);
  CHECK(block.read() == items);
  items[0] = items[items.size() - 1] = -1;
  block.gpu.upload(block.data, items.data(), items.size() * sizeof(Real));
  CHECK(block.read() == items);
}

TEST_CASE("uploads, kernels and copies run in the order of the calls") {
  const Block block(first_gpu(), {1, 2, 3, 4});
  double_items(block.data, 4);
  Real item = 5;
  block.gpu.upload(block.data, &item, sizeof(Real));
  item = -1;
  block.gpu.copy(block.data + 3, block.data, sizeof(Real));
  block.gpu.zero(block.data + 1, sizeof(Real));
  double_items(block.data, 3);
  CHECK(block.read() == std::vector<Real>{10, 0, 12, 5});
}

TEST_CASE("a released block serves again only after the work that was queued for it") {
  const Block total(first_gpu(), {0});
  const ElementwiseProgram add{2, {{Opcode::kAdd, 0, 1}}, {2}};
  for (const Real term : {1, 10, 100}) {
    const Block block(first_gpu(), {term});
    module().set_joining(Joining::kSamples);
    module().backend.elementwise->run(add, std::vector<Operand>{{total.data}, {block.data}},
                                      {&total.data, 1}, 1, 1);
    module().set_joining(Joining::kNone);
  }
  CHECK(total.read()[0] == 111);
}

TEST_CASE("ids that differ only in their middle are not taken for each other") {
  compare_sides("ids", [](Side& side) {
    const Real* const table = side.random(3);
    for (const Index middle : {1, 2, 1}) {
      std::vector<Index> ids(301);
      ids[150] = middle;
      side.backend().rows->gather(table, side.ids(ids), 301, 1, side.random(301));
    }
  });
}

TEST_CASE("running out of memory gives the bytes and leaves the device usable") {
  CHECK_THROWS_WITH_AS(first_gpu().allocate(std::size_t{1} << 44),
                       doctest::Contains("17592186044416"), MemoryError);
  const Block block(first_gpu(), {1});
  double_items(block.data, 1);
  CHECK(block.read()[0] == 2);
}

TEST_CASE("an unknown GPU is refused with the number of those there are") {
  CHECK_THROWS_WITH_AS(module().open(module().count()), doctest::Contains("this machine has"),
                       Error);
  CHECK_THROWS_AS(module().open(-1), Error);
}

TEST_CASE("GPUs copy and sum between each other in stream order") {
  if (module().count() < 2) {
    MESSAGE("skipped: there is only one GPU");
    return;
  }
  const Block a(first_gpu(), {1, 2});
  const Block b(module().open(1), {10, 20});
  double_items(a.data, 2);
  b.gpu.copy_from(a.gpu, b.data, a.data, sizeof(Real));
  double_items(a.data, 2);
  CHECK(a.read() == std::vector<Real>{4, 8});
  CHECK(b.read() == std::vector<Real>{2, 20});
  std::thread([&] {
    b.gpu.select();
    double_items(b.data, 2);
  }).join();
  module().all_reduce(std::vector{&a.gpu, &b.gpu}, std::vector{a.data, b.data}, 2);
  double_items(a.data, 2);
  CHECK(a.read() == std::vector<Real>{16, 96});
  CHECK(b.read() == std::vector<Real>{8, 48});
}

TEST_CASE("the host build refuses memory that a GPU could not use") {
  if (!module().emulated) return;
  const Block own(first_gpu(), {1, 2});
  const Block foreign(module().open(1), {1, 2});
  Real* const freed = Block(first_gpu(), {1, 2}).data;
  Real host = 1;
  CHECK_THROWS_WITH(double_items(&host, 1), doctest::Contains("not host memory"));
  CHECK_THROWS_WITH(double_items(foreign.data, 2), doctest::Contains("live block"));
  CHECK_THROWS_WITH(double_items(freed, 2), doctest::Contains("live block"));
  CHECK_THROWS_WITH(own.gpu.upload(&host, &host, sizeof(Real)),
                    doctest::Contains("not host memory"));
  CHECK_THROWS_WITH(own.gpu.download(&host, &host, sizeof(Real)),
                    doctest::Contains("not host memory"));
  double_items(own.data, 3);
  CHECK_THROWS_WITH(own.gpu.synchronize(), doctest::Contains("left its block"));
  std::thread([&] {
    CHECK_THROWS_WITH(double_items(own.data, 2), doctest::Contains("selects a GPU"));
  }).join();
}

}  // namespace
}  // namespace sampan::test
