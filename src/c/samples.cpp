#include "c/guard.hpp"

namespace c = tarn::c;

namespace {

std::vector<float> copy_of(const float* values, size_t count, const char* name) {
  const std::span<const float> all = c::given(values, count, name);
  return {all.begin(), all.end()};
}

tarn_status create_sample(const char* function, tarn_sample** sample, const auto& input) {
  return c::create(function, sample, [&] { return new tarn_sample{{.input = input()}}; });
}

}  // namespace

tarn_status tarn_sample_from_file(const char* path, tarn_sample** sample) {
  return create_sample(__func__, sample, [&] { return std::filesystem::path(c::given(path, "path")); });
}

tarn_status tarn_sample_from_values(const float* values, size_t count, tarn_sample** sample) {
  return create_sample(__func__, sample, [&] { return copy_of(values, count, "values"); });
}

tarn_status tarn_sample_from_frame(const uint8_t* bytes, size_t size, int64_t width, int64_t height, int64_t channels,
                                   int64_t row_bytes, tarn_sample** sample) {
  return create_sample(__func__, sample, [&] {
    return tarn::Image::from_frame(c::given(bytes, size, "bytes"), width, height, channels, row_bytes);
  });
}

tarn_status tarn_sample_from_sound(const float* values, size_t count, int64_t rate, tarn_sample** sample) {
  return create_sample(__func__, sample, [&] {
    if (count > tarn::Sound::kMaxSamples) c::refuse("the recording", "is past the limit of 128 million samples");
    return tarn::Sound{copy_of(values, count, "values"), rate};
  });
}

void tarn_sample_free(tarn_sample* sample) { delete sample; }

tarn_status tarn_sample_set_label(tarn_sample* sample, int64_t label) {
  return c::guarded(__func__, [&] { c::given(sample, "sample")->label = label; });
}

tarn_status tarn_sample_set_numbers(tarn_sample* sample, const float* numbers, size_t count) {
  return c::guarded(__func__, [&] {
    const std::vector<float> all = copy_of(numbers, count, "numbers");
    c::given(sample, "sample")->label = tarn::Array({std::ssize(all)}, all);
  });
}

tarn_status tarn_sample_set_image(tarn_sample* sample, const tarn_sample* frame) {
  return c::guarded(__func__, [&] {
    const auto* image = std::get_if<tarn::Image>(&c::given(frame, "frame")->input);
    if (image == nullptr) c::refuse("frame", "is not from tarn_sample_from_frame");
    c::given(sample, "sample")->label = *image;
  });
}

tarn_status tarn_sample_add_box(tarn_sample* sample, const tarn_box* box) {
  return c::guarded(__func__, [&] {
    if (!(c::given(box, "box")->right > box->left && box->bottom > box->top)) c::refuse("box", "is empty");
    tarn::AnyValue& boxes = c::given(sample, "sample")->label;
    if (boxes.get_if<tarn::Boxes>() == nullptr) boxes = tarn::Boxes();
    boxes.edit<tarn::Boxes>().push_back({box->left, box->top, box->right, box->bottom, box->label});
  });
}
