// Goes on training a sentence classifier, saves it, and prints its class probabilities.
// usage: fine_tune sequence.sampan tuned.sampan   (from ../c/make_models.py)

#include <sampan/sampan.h>

#include <cstdio>

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::fprintf(stderr, "usage: %s MODEL NEW_MODEL\n", argv[0]);
    return 2;
  }
  auto model = sampan::Model::load(argv[1]);
  const sampan::Batch batch{
      {"words", sampan::Column::of_id_sequences({{3, 1, 4}, {1, 5}, {9, 2, 6, 5}})},
      {"label", sampan::Column::of_ids({2, 0, 1})},
  };

  sampan::TrainerOptions options;
  options.settings = {"method=adam", "learning_rate=0.05"};
  sampan::Trainer trainer(model, options);
  for (int pass = 0; pass < 30; ++pass) {
    const double cost = trainer.step(batch);
    trainer.end_pass();
    if (pass % 10 == 0) std::fprintf(stderr, "pass %d: cost %.4f\n", pass, cost);
  }
  model.save(argv[2]);

  const sampan::Column classes = model.predict(batch).front();
  for (std::size_t i = 0; i < classes.values.size(); ++i) {
    std::printf("%.6f%c", classes.values[i], (i + 1) % classes.width == 0 ? '\n' : ' ');
  }
} catch (const sampan::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
