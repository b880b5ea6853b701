#ifndef TARN_TARN_H
#define TARN_TARN_H

/* Tarn for C99, and for every language that can call C. docs/reference/c.md has the rules. */

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tarn_status {
  TARN_OK = 0,
  /* A null pointer, a wrong size, a bad file or configuration, or a device that is absent or full. */
  TARN_ERROR = 1,
  TARN_OUT_OF_MEMORY = 2,
  /* Training gave NaN or infinity. */
  TARN_DIVERGED = 3,
  /* A fault in Tarn. */
  TARN_INTERNAL_ERROR = 4
} tarn_status;

/* The place and the cause of this thread's last failure. Valid until its next one. */
const char* tarn_last_error(void);
const char* tarn_version(void);

/* ---- Samples. Each holds a copy of what it is given. */

typedef struct tarn_sample tarn_sample;

/* An image, a recording, or an array or a table with one sample. It is read when it is used. */
tarn_status tarn_sample_from_file(const char* path, tarn_sample** sample);
/* All values of the model's input: channels first, not normalised, with pixels from 0 to 1. */
tarn_status tarn_sample_from_values(const float* values, size_t count, tarn_sample** sample);
/* Grey, RGB or RGBA bytes, of any size. `size` counts all bytes. `row_bytes` is 0 unless the rows are padded. */
tarn_status tarn_sample_from_frame(const uint8_t* bytes, size_t size, int64_t width, int64_t height, int64_t channels,
                                   int64_t row_bytes, tarn_sample** sample);
/* One channel, from -1 to 1, of any length and rate. */
tarn_status tarn_sample_from_sound(const float* values, size_t count, int64_t rate, tarn_sample** sample);
void tarn_sample_free(tarn_sample* sample);

typedef struct tarn_box {
  /* In pixels. */
  double left, top, right, bottom;
  int64_t label;
  double score;
} tarn_box;

/* For training, a sample needs the one target that the task takes; a good one for "anomaly" needs none. This is for
 * "classify". */
tarn_status tarn_sample_set_label(tarn_sample* sample, int64_t label);
/* For "regress"; for "multilabel", 1 or 0 for each class; for "keypoints", x and y of each, or NaN. */
tarn_status tarn_sample_set_numbers(tarn_sample* sample, const float* numbers, size_t count);
/* A frame of class numbers for "segment", of object numbers for "instances", or the clean image for "restore". */
tarn_status tarn_sample_set_image(tarn_sample* sample, const tarn_sample* frame);
/* For "detect". */
tarn_status tarn_sample_add_box(tarn_sample* sample, const tarn_box* box);

/* ---- Models */

typedef struct tarn_model tarn_model;

/* `path` is a model file, a run's folder or a pretrained "timm/NAME". `config` is null, or TOML with [device] and
 * [predict]. */
tarn_status tarn_model_open(const char* path, const char* config, tarn_model** model);
tarn_status tarn_model_open_memory(const void* bytes, size_t size, const char* config, tarn_model** model);
/* Trains as `tarn train RECIPE --out OUT` does, without showing progress. `config` is null, or TOML to lay over the
 * recipe. With a null `out`, the folder is runs/ and the recipe's name. */
tarn_status tarn_model_from_recipe(const char* recipe, const char* config, const char* out, tarn_model** model);
/* An existing file is replaced only once the new one is whole. */
tarn_status tarn_model_save(tarn_model* model, const char* path);
/* Writes ONNX. Unless `normalize` is 0, the graph applies the mean and the deviation itself. */
tarn_status tarn_model_export(tarn_model* model, const char* path, int normalize);
void tarn_model_free(tarn_model* model);

/* Its pointers are valid until the model is freed. */
typedef struct tarn_model_info {
  const char* task;
  /* One sample's, channels first. */
  const int64_t* shape;
  size_t rank;
  const char* const* class_names;
  size_t classes;
  /* In Hz, or 0 if the model does not take sound. */
  int64_t sample_rate;
} tarn_model_info;

tarn_status tarn_model_describe(const tarn_model* model, tarn_model_info* info);

/* `config` is null, or TOML with `seed`, [train], [optimizer], [schedule], [augment] and [loss]. `loss`, unless it is
 * null, gets the last epoch's. After a failure the model is as it was. */
tarn_status tarn_model_train(tarn_model* model, tarn_sample* const* samples, size_t count, const char* config,
                             double* loss);

/* Gives what `tarn eval --json` prints: for the samples, or with a `count` of 0, for the test data of the model's run
 * or that which `config` names in [data]. */
tarn_status tarn_model_evaluate(tarn_model* model, tarn_sample* const* samples, size_t count, const char* config,
                                char** json);
void tarn_text_free(char* text);

/* ---- Predictions */

/* One of a model's outputs, before the task's softmax or sigmoid. */
typedef struct tarn_output {
  const char* name;
  const float* values;
  size_t value_count;
} tarn_output;

/* Only Tarn makes these, and later versions may add fields at the end. What a task does not give is empty. */
typedef struct tarn_prediction {
  /* The likeliest class, or -1. */
  int64_t label;
  /* A probability for each class, or the outputs of a regression. */
  const float* values;
  size_t value_count;
  /* For "multilabel", the likeliest first. */
  const int64_t* labels;
  size_t label_count;
  /* For "detect", the most confident first. */
  const tarn_box* boxes;
  size_t box_count;
  /* Each pixel's class, object or anomaly score, or a restored image from 0 to 1. Rows run from the top, with a pixel's
   * channels together. */
  const float* pixels;
  int64_t planes, height, width, channels;
  /* 1 if the sample's values are far outside those of the training data. */
  int out_of_range;
  /* In the order of their names. */
  const tarn_output* outputs;
  size_t output_count;
  /* For any task, what `tarn predict --json` prints. */
  const char* json;
} tarn_prediction;

tarn_status tarn_model_predict(tarn_model* model, const tarn_sample* sample, const tarn_prediction** prediction);
void tarn_prediction_free(const tarn_prediction* prediction);

/* ---- Features */

/* Only Tarn makes these, and later versions may add fields at the end. */
typedef struct tarn_features {
  /* A row for each sample, channels first. */
  const float* values;
  /* It starts with the count of samples. */
  const int64_t* shape;
  size_t rank;
  /* For each sample, the file that it came from. */
  const char* const* places;
} tarn_features;

/* What a layer gives for the samples, of which one from a folder stands for its files. With a null `layer` they are the
 * pooled features. */
tarn_status tarn_model_features(tarn_model* model, tarn_sample* const* samples, size_t count, const char* layer,
                                const tarn_features** features);
/* For each query, writes the `count` nearest rows of `among` and their cosines, the nearest first. */
tarn_status tarn_model_nearest(tarn_model* model, const tarn_features* queries, const tarn_features* among,
                               size_t count, int64_t* indices, float* similarities);
void tarn_features_free(const tarn_features* features);

#ifdef __cplusplus
}
#endif

#endif
