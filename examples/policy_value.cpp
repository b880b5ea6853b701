// One network with two heads learns noughts and crosses: which moves are best, and who wins with best play.
//
//     policy_value [DEVICE.toml [STEPS]]

#include <algorithm>
#include <iostream>
#include <map>
#include <tarn/tarn.hpp>

using namespace tarn;

namespace {

/// A bit for each square: first of the player who is to move, and then of the other.
using Board = std::pair<unsigned, unsigned>;

/// Every position that can arise, with its best moves and its value.
struct Solution {
  /// 1 if the player to move wins, 0 for a draw and -1 for a loss.
  float solve(const Board& board) {
    const unsigned taken = board.first | board.second;
    for (const unsigned line : {0007U, 0070U, 0700U, 0111U, 0222U, 0444U, 0421U, 0124U}) {
      if ((board.second & line) == line) return -1;
    }
    if (taken == 0777) return 0;
    if (known.contains(board)) return known.at(board);
    std::vector<float> outcomes(9, -2);
    for (unsigned square = 0; square < 9; ++square) {
      if ((taken >> square & 1) == 0) outcomes[square] = -solve({board.second, board.first | 1U << square});
    }
    const float best = values.emplace_back(std::ranges::max(outcomes));
    const auto ties = static_cast<float>(std::ranges::count(outcomes, best));
    for (const float outcome : outcomes) policies.push_back(outcome == best ? 1 / ties : 0);
    for (unsigned bit = 0; bit < 18; ++bit)
      boards.push_back(static_cast<float>((board.first | board.second << 9) >> bit & 1));
    return known[board] = best;
  }

  std::map<Board, float> known;
  std::vector<float> boards, policies, values;
};

struct PolicyValue : Module {
  NamedTensors forward_all(const Tensors& inputs) override {
    const Tensor features = flatten(block(stem(inputs[0])));
    return {{"policy", policy(features)}, {"value", tanh(value(features))}};
  }

  ConvBlock& stem = add<ConvBlock>("stem", {.out_channels = 64});
  ResidualBlock& block = add<ResidualBlock>("block", {.out_channels = 64});
  Linear& policy = add<Linear>("policy", {.out_features = 9});
  Linear& value = add<Linear>("value", {.out_features = 1});
};

}  // namespace

int main(int argc, char** argv) try {
  const Device device = argc > 1 ? open_device(argv[1]) : open_device();
  const int64_t steps = argc > 2 ? std::stoll(argv[2]) : 0;

  Solution game;
  game.solve({0, 0});
  const int64_t count = std::ssize(game.values);
  const Data data{make_dataset({{"input", Array({count, 2, 3, 3}, game.boards)},
                                {"policy", Array({count, 9}, game.policies)},
                                {"value", Array({count, 1}, game.values)}})};

  PolicyValue model;
  Trainer trainer(model, device, AdamW{.lr = 0.003}, [&](const NamedTensors& batch) {
    const NamedTensors out = model.outputs(batch["input"]);
    return cross_entropy(out["policy"], batch["policy"]) + mse_loss(out["value"], batch["value"]);
  });
  trainer.fit(data, {.epochs = 20,
                     .max_steps = steps,
                     .schedule = OneCycleSchedule{},
                     .out = "runs/policy_value",
                     .existing = ExistingRun::Overwrite});

  // The player to move has two in the top row, and wins on square 2.
  const Prediction advice =
      Predictor("runs/policy_value").predict(std::vector<float>{1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 0, 0, 0, 0});
  const std::vector<float> moves = advice.outputs.at("policy").to_vector();
  std::cout << "play square " << std::ranges::max_element(moves) - moves.begin() << ", which is worth "
            << advice.outputs.at("value").to_vector()[0] << '\n';
} catch (const std::exception& error) {
  std::cerr << "policy_value: " << error.what() << '\n';
  return 1;
}
