// llama.cpp as a peer of encoders.py. time_encoder_peers.py calls these functions with ctypes,
// so that the layout of llama.cpp's structs comes from the header of the installed version.

#include <llama.h>

#include <algorithm>
#include <numeric>

// Returns a context for calls of at most `tokens` tokens in `texts` texts, or null.
extern "C" llama_context* load(const char* path, int threads, int texts, int tokens) {
  llama_backend_init();
  llama_model_params model_options = llama_model_default_params();
  model_options.n_gpu_layers = 0;
  llama_model* model = llama_model_load_from_file(path, model_options);
  if (model == nullptr) return nullptr;
  llama_context_params options = llama_context_default_params();
  options.embeddings = true;
  options.kv_unified = true;
  options.pooling_type = LLAMA_POOLING_TYPE_MEAN;
  options.n_threads = options.n_threads_batch = threads;
  options.n_ctx = options.n_batch = options.n_ubatch = tokens;
  options.n_seq_max = texts;
  return llama_init_from_model(model, options);
}

extern "C" int width(llama_context* context) {
  return llama_model_n_embd(llama_get_model(context));
}

// Writes the mean vector of each text, whose ids follow each other. Returns llama.cpp's status.
extern "C" int embed(llama_context* context, const int* ids, const int* lengths, int texts,
                     float* vectors) {
  llama_batch batch = llama_batch_init(std::accumulate(lengths, lengths + texts, 0), 0, 1);
  for (int text = 0; text < texts; ++text) {
    for (int position = 0; position < lengths[text]; ++position) {
      const int i = batch.n_tokens++;
      batch.token[i] = ids[i];
      batch.pos[i] = position;
      batch.n_seq_id[i] = 1;
      batch.seq_id[i][0] = text;
      batch.logits[i] = 1;
    }
  }
  const int status = llama_encode(context, batch);
  llama_batch_free(batch);
  for (int text = 0; status == 0 && text < texts; ++text) {
    vectors = std::copy_n(llama_get_embeddings_seq(context, text), width(context), vectors);
  }
  return status;
}
