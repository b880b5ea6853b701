#include "tasks/answerer.hpp"

#include "data/images/pixels.hpp"
#include "data/pairs/pair_set.hpp"
#include "tarn/ops.hpp"
#include "tasks/tiler.hpp"
#include "tensor/numbers.hpp"

namespace tarn {

Answerer answerer_for(const Job& job, const Normalization& normalization, int64_t tile, Filter filter) {
  if (!job.task.has_boxes()) return std::bind_front(&Tiler::answer, std::make_shared<Tiler>(job, normalization, tile));
  const Shape& shape = job.head.input;
  const Tensor input = Tensor::empty(job.network.device(), {1, shape.elements()});
  const auto step = std::make_shared<Step>(job.network.device(),
                                           [&] { return Tensors{job.infer(ops::reshape(input, shape.batched(1)))}; });
  return [=, &job, normalizer = Normalizer(normalization, shape)](const Image& image, Prediction& prediction) {
    const std::shared_ptr<const Image> fitted = fitted_pair(image, {}, shape, filter).input;
    std::vector<float> sample(to_size(shape.elements()));
    write_in_corner(*fitted, sides_of(shape), sample);
    normalizer.apply(sample);
    input.write(sample);
    step->run();
    job.task.answer(job.head, {step->outputs().front().to_vector(), job.head.output, {}, fitted->sides(), &image},
                    prediction);
  };
}

}  // namespace tarn
