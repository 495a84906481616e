// A beam search: a line of sample, score and ids for each result.
// usage: generate generate.sampan   (from ../c/make_models.py)

#include <sampan/sampan.h>

#include <cstdio>

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::fprintf(stderr, "usage: %s MODEL\n", argv[0]);
    return 2;
  }
  const auto model = sampan::Model::load(argv[1]);
  const auto samples =
      model.generate({{"words", sampan::Column::of_id_sequences({{3, 1, 4}, {1, 5}})}});
  for (std::size_t sample = 0; sample < samples.size(); ++sample) {
    for (const sampan::Hypothesis& result : samples[sample]) {
      std::printf("%zu %.6f", sample, result.score);
      for (const int id : result.ids) std::printf(" %d", id);
      std::printf("\n");
    }
  }
} catch (const sampan::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
