#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <system_error>

#include "cli/commands.hpp"
#include "system/program.hpp"
#include "tarn/error.hpp"
#include "tarn/version.hpp"

namespace tarn::cli {
namespace {

constexpr int kUserFault = 2;

void declare_commands(CLI::App& app, Arguments& arguments) {
  const auto command = [&](const char* name, const char* help, void (*run)(const Arguments&)) {
    return app.add_subcommand(name, help)->callback([run, &arguments] { run(arguments); });
  };
  const auto with_model = [&](CLI::App* parser) {
    parser->add_option("model", arguments.model, "A model.safetensors, its folder, or a pretrained timm/NAME")
        ->required();
    return parser;
  };
  const auto with_config = [&](CLI::App* parser, bool required = true, const std::string& name = "config") {
    parser->add_option(name, arguments.configs, "TOML files, merged from left to right")
        ->required(required)
        ->allow_extra_args(name == "config");
    parser->add_option("--set", arguments.overrides, "Override a key")->type_name("KEY=VALUE")->allow_extra_args(false);
    return parser;
  };
  const auto with_samples = [&](CLI::App* parser) {
    with_config(with_model(parser), false, "--config");
    parser->add_option("file", arguments.files, "Images, recordings, folders of those, arrays or CSV files")
        ->required();
    return parser;
  };
  const auto with_layer = [&](CLI::App* parser) {
    with_samples(parser)->add_option("--layer", arguments.layer,
                                     "Such as stage3, for a map; by default the pooled one");
    return parser;
  };

  const auto with_data = [&](CLI::App* parser, bool required = true) {
    with_config(parser, required)
        ->get_option("config")
        ->description("A folder of data, a table or a data.yaml; recipes by name, and TOML files");
    return parser;
  };

  with_data(command("look", "One page about a folder's data, before any training", cli::look))
      ->add_option("--out", arguments.out, "The page to write; look.html by default");

  CLI::App* train =
      with_data(command("train", "Train on a folder, by a recipe that Tarn picks, or by your own", cli::train));
  train->add_option("--out", arguments.out,
                    "The output folder; by default runs/ and the folder's or the first file's name");
  train->add_option("--weights", arguments.weights,
                    "A safetensors file or a run's folder to start from; tensors that do not fit are left out");
  CLI::Option* resume = train->add_flag("--resume", arguments.resume, "Continue the run in the output folder");
  train->add_flag("--overwrite", arguments.overwrite, "Replace the run in the output folder")->excludes(resume);

  CLI::App* eval =
      with_data(with_model(command("eval", "The loss and the task's scores on the test data", cli::eval)), false);
  eval->add_option("--out", arguments.out, "The report to write: a .html file, or a folder for it");
  eval->add_flag("--json", arguments.json, "Print JSON");

  CLI::App* predict =
      with_samples(command("predict", "Classes, boxes, masks or restored images for new samples", cli::predict));
  predict->add_option("--out", arguments.out, "The folder for masks, restored images or pictures with boxes");
  predict->add_flag("--json", arguments.json, "Print JSON");

  with_layer(command("features", "What a layer gives for each sample", features))
      ->add_option("--out", arguments.out, "The safetensors file to write, in place of printing");

  CLI::App* search = with_layer(command("search", "The samples that are most like the given ones", cli::search));
  search->add_option("--among", arguments.among, "A folder, or a file from tarn features")->required();
  search->add_option("--count", arguments.count, "How many for each; 5 by default")->check(CLI::Range(1, INT32_MAX));

  CLI::App* exporter =
      with_config(with_model(command("export", "Write a model as ONNX", export_model)), false, "--config");
  exporter->add_option("--onnx", arguments.onnx, "The file to write")->required();
  exporter->add_flag("--normalize", arguments.normalize, "Make the mean and deviation part of the graph");
  exporter->add_flag("--decode", arguments.decode, "Take an image of any size, and end in its boxes or points");

  CLI::App* importer = command("import", "Turn an ONNX file into a model that can be trained", import_model);
  importer->add_option("file", arguments.onnx, "The ONNX file")->required();
  importer->add_option("--out", arguments.out, "The folder for model.toml and model.safetensors")->required();
  importer->add_option("--input", arguments.input, "One sample's shape, such as 3,224,224, if the file leaves it open")
      ->delimiter(',')
      ->allow_extra_args(false);
  importer->add_flag("--overwrite", arguments.overwrite, "Replace those files");

  CLI::App* inspect = with_config(command("inspect", "Shapes, parameters and arithmetic", cli::inspect));
  inspect->add_flag("--plan", arguments.plan, "Also each kernel of a training step, its provider and the memory");
  inspect->add_flag("--eval", arguments.eval, "Plan inference instead of training");

  CLI::App* bench = with_config(command("bench", "Time a training step on random data", cli::bench));
  bench->add_flag("--profile", arguments.profile, "Also time each kernel");
  bench->add_flag("--json", arguments.json, "Print JSON");
  bench->add_flag("--eval", arguments.eval, "Time inference instead of training");

  CLI::App* trace = with_config(command("trace", "Run given tensors, to compare with another framework", cli::trace));
  trace->add_option("--batch", arguments.batch, "A safetensors file with input, and target or grad_output")->required();
  trace->add_option("--out", arguments.out, "The safetensors file to write")->required();
  trace->add_option("--weights", arguments.weights, "A safetensors file with the weights");
  CLI::Option* inference = trace->add_flag("--eval", arguments.eval, "Run inference");
  trace->add_option("--steps", arguments.steps, "Train this many steps")
      ->check(CLI::Range(1, INT32_MAX))
      ->excludes(inference);

  CLI::App* devices = with_config(command("devices", "The devices found, or why one is missing", cli::devices), false);
  devices->add_flag("--check", arguments.check, "Test each device, or the configured one, against the reference");

  command("recipes", "The ready recipes, or the text of one", recipes)
      ->add_option("name", arguments.configs, "A recipe")
      ->expected(0, 1);
  command("layers", "Every layer with its options and defaults", layers);
}

/// Does not throw, though standard error may be what failed.
int report(const std::string& message, int status) {
  std::fputs(("tarn: " + message + "\n").c_str(), stderr);
  return status;
}

int run_command(const std::vector<std::string>& words) {
  CLI::App app("Train small convolutional networks. Start with: tarn look FOLDER, and then tarn train FOLDER", "tarn");
  app.allow_windows_style_options(false);  // a path may start with a slash
  Arguments arguments;
  declare_commands(app, arguments);
  app.set_version_flag("--version", fmt::format("tarn {}", version()));
  app.require_subcommand(0, 1);
  try {
    app.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUserFault;
  }
  if (!app.get_subcommands().empty()) return 0;
  fmt::print(stderr, "{}", app.help());
  return kUserFault;
}

}  // namespace

int run_program(const std::vector<std::string>& words) {
  ignore_write_signals();
  try {
    const int status = run_command(words);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw std::system_error(errno, std::generic_category());
    return std::ferror(stderr) != 0 ? kUserFault : status;
  } catch (const Error& error) {
    return report(error.what(), kUserFault);
  } catch (const std::bad_alloc&) {
    return report("out of memory. Use a smaller batch or model.", kUserFault);
  } catch (const std::system_error& refusal) {
    const bool printing = std::ferror(stdout) != 0;
    return report(printing ? "cannot write to standard output: " + refusal.code().message() : refusal.what(),
                  kUserFault);
  } catch (const std::exception& error) {
    return report(error.what(), 1);
  }
}

}  // namespace tarn::cli
