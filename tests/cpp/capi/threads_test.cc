// `make test-threads` runs these under ThreadSanitizer.

#include <array>
#include <thread>
#include <vector>

#include "classifier.h"

namespace {

constexpr int kThreads = 8;

// Large enough for the engine's own threads to take part.
sampan::Batch sentences_of(int length) {
  std::vector<std::vector<int>> sentences(32);
  for (int sample = 0; sample < 32; ++sample) {
    for (int word = 0; word < length; ++word) sentences[sample].push_back((sample + word) % 10);
  }
  return {{"words", sampan::Column::of_id_sequences(sentences)},
          {"label", sampan::Column::of_ids(std::vector<int>(32, 1))}};
}

// Each thread predicts with a length of its own, while this one does something else.
template <class Work>
auto predict_during(const sampan::Model& model, const Work& work) {
  std::array<std::vector<paddle_real>, kThreads> results;
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int t = 0; t < kThreads; ++t) {
    threads.emplace_back([&, t] {
      for (int call = 0; call < 10; ++call)
        results[t] = model.predict(sentences_of(t + 1))[0].values;
    });
  }
  work();
  threads.clear();
  return results;
}

}  // namespace

TEST_CASE("eight threads on one model give the single-threaded bits, while others load and go") {
  const ScratchFile file;
  save_random(kClassifier, file);
  const auto model = sampan::Model::load(file.path());
  const auto results = predict_during(model, [&] {
    for (int i = 0; i < 5; ++i) sampan::Model::load(file.path()).predict(sentences_of(3));
  });
  for (int t = 0; t < kThreads; ++t)
    CHECK(results[t] == model.predict(sentences_of(t + 1))[0].values);
}

TEST_CASE("threads may predict while the model is trained") {
  const ScratchFile file;
  save_random(kClassifier, file);
  auto model = sampan::Model::load(file.path());
  sampan::Trainer trainer(model, {.settings = {"method=adam", "learning_rate=0.01"}});
  const double first = trainer.step(sentences_of(4));
  double last = first;
  const auto results = predict_during(model, [&] {
    for (int i = 0; i < 10; ++i) last = trainer.step(sentences_of(4));
  });
  CHECK(last < first / 2);
  for (const auto& result : results) CHECK(result[0] + result[1] + result[2] == doctest::Approx(1));
}
