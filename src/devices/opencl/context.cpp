#include "devices/opencl/context.hpp"

#include <map>
#include <viennacl/ocl/enqueue.hpp>

#include "config/files.hpp"
#include "devices/gpu/program_cache.hpp"
#include "system/process.hpp"
#include "tensor/fail.hpp"

namespace tarn::opencl {
namespace {

namespace ocl = viennacl::ocl;

class KernelLauncher : public gpu::Launcher {
 public:
  KernelLauncher(ocl::context& context, const ocl::kernel& kernel, size_t threads)
      : context_(context), kernel_(kernel), threads_(threads) {}

  void launch(const gpu::Grid& grid, std::span<const gpu::Argument> arguments) override {
    with_driver("launch a kernel", [&] {
      cl_uint position = 0;
      for (const gpu::Argument& argument : arguments) std::visit([&](auto value) { pass(position, value); }, argument);
      for (int axis = 0; axis < 3; ++axis) {
        const size_t local = axis == 0 ? threads_ : 1;
        kernel_.local_work_size(axis, local);
        kernel_.global_work_size(axis, local * grid[static_cast<size_t>(axis)]);
      }
      ocl::enqueue(kernel_, context_.get_queue());
    });
  }

 private:
  template <class Scalar>
  void pass(cl_uint& position, Scalar value) {
    kernel_.arg(position++, value);
  }

  void pass(cl_uint& position, Address address) {
    cl_mem buffer = buffer_of(address);
    check(clSetKernelArg(kernel_.handle().get(), position++, sizeof(cl_mem), &buffer));
    pass(position, cl_ulong{address.offset});
  }

  ocl::context& context_;
  ocl::kernel kernel_;
  size_t threads_;
};

std::string build_log(cl_program program, cl_device_id device) {
  size_t size = 0;
  check(clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size));
  std::string log(size, '\0');
  check(clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, log.data(), nullptr));
  return log.substr(0, log.find('\0'));
}

std::string binary_of(cl_program program) {
  size_t size = 0;
  check(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof(size), &size, nullptr));
  std::string binary(size, '\0');
  char* start = binary.data();
  check(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof(start), &start, nullptr));
  return binary;
}

std::string build_options(const ocl::device& device) {
  // Without exact division, an average of integers may miss a tie, and round the wrong way.
  const bool divides_exactly = (device.single_fp_config() & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  return divides_exactly ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt" : "-cl-std=CL1.2 -w";
}

}  // namespace

std::mutex& driver_mutex() {
  static std::mutex mutex;
  return mutex;
}

bool is_forked() {
  static const int64_t starter = process_id();
  return process_id() != starter;
}

void translate(std::string_view action, const std::exception& exception) {
  // ViennaCL's messages run over several lines, of which only the status says anything.
  std::string_view status = exception.what();
  if (const size_t start = status.find("CL_"); start != std::string_view::npos) {
    status = status.substr(start, status.find_first_of(" \n", start) - start);
  }
  if (status == "CL_MEM_OBJECT_ALLOCATION_FAILURE" || status == "CL_OUT_OF_HOST_MEMORY") {
    fail("out of memory: OpenCL failed to {} ({}). Use a smaller batch or model.", action, status);
  }
  fail("OpenCL failed to {} ({})", action, status);
}

Context& Context::of(const ocl::device& device) {
  static auto& contexts = *new std::map<cl_device_id, Context*>();
  return *with_driver("open the device", [&] {
    Context*& context = contexts[device.id()];
    if (context == nullptr) context = new Context(device);
    return context;
  });
}

Context::Context(const ocl::device& device)
    : options_(build_options(device)),
      device_name_(device.name()),
      most_threads_(device.max_work_group_size()),
      compiler_(fmt::format("{}\n{}\n{}\n{}", device_name_, device.version(), device.driver_version(), options_)) {
  context_.add_device(device);
  context_.init();
  context_.add_queue(device);
  context_.cache_path("");  // ViennaCL's own cache ignores build options, and does not write atomically
}

// ViennaCL would build the program too, but it prints a failure to standard output and leaves the log out of its error.
Context::Program Context::program_of(const gpu::Source& source) {
  const gpu::ProgramCache cache(user_cache_folder("opencl"), compiler_);
  cl_device_id id = device().id();
  const auto build = [&](const Program& program) {
    return clBuildProgram(program.get(), 1, &id, options_.c_str(), nullptr, nullptr);
  };
  cl_int status = CL_SUCCESS;
  if (const auto binary = cache.load(source.text)) {
    const size_t size = binary->size();
    const auto* bytes = reinterpret_cast<const unsigned char*>(binary->data());
    const Program cached(clCreateProgramWithBinary(context_.handle().get(), 1, &id, &size, &bytes, nullptr, &status),
                         context_);
    if (status == CL_SUCCESS && build(cached) == CL_SUCCESS) return cached;
  }
  const char* text = source.text.c_str();
  const Program program(clCreateProgramWithSource(context_.handle().get(), 1, &text, nullptr, &status), context_);
  check(status);
  status = build(program);
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    fail("the OpenCL kernel {} does not compile for {}:\n{}", source.name, device_name_, build_log(program, id));
  }
  check(status);
  cache.store(source.text, binary_of(program));
  return program;
}

std::shared_ptr<gpu::Launcher> Context::compile(const gpu::Source& source) {
  if (source.threads > most_threads_) {
    fail("{} cannot run {} threads in a group. Set device.tiles = \"cpu\".", device_name_, source.threads);
  }
  return kernels_.find_or_build(source, [&] {
    const std::string action = "build the kernel " + source.name;
    const auto build = [&] { return program_of(source); };
    // Against the standard, Oclgrind crashes if two threads build at once.
    Program built = device_name_.starts_with("Oclgrind") ? with_driver(action, build) : translating(action, build);
    return with_driver(action, [&] {
      built.inc();  // for the reference that the context takes over
      ocl::program& program = context_.add_program(built.get(), source.name);
      cl_int status = CL_SUCCESS;
      cl_kernel kernel = clCreateKernel(built.get(), source.name.c_str(), &status);
      check(status);
      return std::make_shared<KernelLauncher>(context_, program.add_kernel(kernel, source.name), source.threads);
    });
  });
}

}  // namespace tarn::opencl
