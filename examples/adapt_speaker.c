/* Adapts a model for sound to a new speaker, from a few recordings of each word:
 *
 *   adapt_speaker runs/words adapted.safetensors anna/yes_1.wav yes anna/no_1.wav no ...
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tarn/tarn.h>

static const char* const kTraining =
    "train = { epochs = 30, batch_size = 16 }\n"
    "optimizer = { type = 'adamw', lr = 0.0005 }\n"
    "augment = { shift = 800, contrast = 0.5 }\n";

static void check(tarn_status status) {
  if (status == TARN_OK) return;
  fprintf(stderr, "%s\n", tarn_last_error());
  exit(2);
}

static int64_t label_of(const tarn_model_info* info, const char* word) {
  for (size_t label = 0; label < info->classes; ++label) {
    if (strcmp(info->class_names[label], word) == 0) return (int64_t)label;
  }
  fprintf(stderr, "the model does not know the word \"%s\"\n", word);
  exit(2);
}

static size_t count_right(tarn_model* model, tarn_sample* const* samples, const int64_t* labels, size_t count) {
  size_t right = 0;
  for (size_t i = 0; i < count; ++i) {
    const tarn_prediction* prediction = NULL;
    check(tarn_model_predict(model, samples[i], &prediction));
    right += prediction->label == labels[i];
    tarn_prediction_free(prediction);
  }
  return right;
}

int main(int argc, char** argv) {
  if (argc < 5 || argc % 2 == 0) {
    fputs("usage: adapt_speaker MODEL OUT RECORDING WORD [RECORDING WORD ...]\n", stderr);
    return 2;
  }
  tarn_model* model = NULL;
  tarn_model_info info;
  check(tarn_model_open(argv[1], NULL, &model));
  check(tarn_model_describe(model, &info));

  const size_t count = (size_t)(argc - 3) / 2;
  tarn_sample* samples[count];
  int64_t labels[count];
  for (size_t i = 0; i < count; ++i) {
    labels[i] = label_of(&info, argv[4 + 2 * i]);
    check(tarn_sample_from_file(argv[3 + 2 * i], &samples[i]));
    check(tarn_sample_set_label(samples[i], labels[i]));
  }

  printf("before: %zu of %zu right\n", count_right(model, samples, labels, count), count);
  check(tarn_model_train(model, samples, count, kTraining, NULL));
  printf("after: %zu of %zu right\n", count_right(model, samples, labels, count), count);
  check(tarn_model_save(model, argv[2]));

  for (size_t i = 0; i < count; ++i) tarn_sample_free(samples[i]);
  tarn_model_free(model);
  return 0;
}
