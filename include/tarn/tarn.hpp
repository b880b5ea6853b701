#pragma once

// The whole public API, but for tarn/eigen.hpp.

#include "tarn/data.hpp"
#include "tarn/devices.hpp"
#include "tarn/error.hpp"
#include "tarn/gradient_check.hpp"
#include "tarn/layers.hpp"
#include "tarn/model_file.hpp"
#include "tarn/network.hpp"
#include "tarn/onnx.hpp"
#include "tarn/ops.hpp"
#include "tarn/pooling.hpp"
#include "tarn/pooling_layers.hpp"
#include "tarn/predict.hpp"
#include "tarn/processes.hpp"
#include "tarn/registry.hpp"
#include "tarn/safetensors.hpp"
#include "tarn/step.hpp"
#include "tarn/trainer.hpp"
#include "tarn/training_step.hpp"
#include "tarn/version.hpp"
#include "tarn/weights.hpp"
