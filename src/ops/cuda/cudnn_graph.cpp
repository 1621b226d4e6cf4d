#include "ops/cuda/cudnn_graph.hpp"

#include <algorithm>
#include <sstream>

#include "core/require.hpp"

namespace caffeine::ops::cudnn {
namespace {

constexpr size_t kMostWorkspace = size_t{512} << 20;
constexpr size_t kMostSuggestions = 64;

Descriptor describe_tensor(int64_t id, const Shape& shape, int64_t pitch, cudnnDataType_t type,
                           bool is_virtual) {
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, Shape{id})
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
      .set(CUDNN_ATTR_TENSOR_STRIDES,
           Shape{shape[2] * shape[3] * pitch, 1, shape[3] * pitch, pitch})
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, Shape{16})
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
      .finalize();
}

int64_t number(const Descriptor& descriptor, cudnnBackendAttributeName_t name) {
  return descriptor.get<int64_t>(name, CUDNN_TYPE_INT64).at(0);
}

std::string name_of(const Descriptor& configuration, const Descriptor& engine) {
  std::string name = std::to_string(number(engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX));
  for (const Descriptor& knob :
       configuration.get_parts(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                               CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, CUDNN_KNOB_TYPE_COUNTS)) {
    const auto type =
        knob.get<cudnnBackendKnobType_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE);
    name += fmt::format(" {}={}", static_cast<int>(type.at(0)),
                        number(knob, CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE));
  }
  return name;
}

}  // namespace

Descriptor::State::~State() {
  if (handle != nullptr) warn_on_failure(cudnnBackendDestroyDescriptor(handle));
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) : state_(std::make_shared<State>()) {
  check(cudnnBackendCreateDescriptor(type, &state_->handle), "create a descriptor");
}

Descriptor& Descriptor::set_array(cudnnBackendAttributeName_t name,
                                  cudnnBackendAttributeType_t type, const void* values,
                                  size_t count) {
  check(cudnnBackendSetAttribute(handle(), name, type, static_cast<int64_t>(count), values),
        "set an attribute");
  return *this;
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, const Shape& numbers) {
  return set_array(name, CUDNN_TYPE_INT64, numbers.data(), numbers.size());
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name,
                            const std::vector<Descriptor>& parts) {
  std::vector<cudnnBackendDescriptor_t> handles;
  for (const Descriptor& part : parts) {
    handles.push_back(part.handle());
    state_->parts.push_back(part);
  }
  return set_array(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles.data(), handles.size());
}

Descriptor& Descriptor::finalize() {
  check(cudnnBackendFinalize(handle()), "finalize a descriptor");
  return *this;
}

bool Descriptor::try_finalize() {
  const cudnnStatus_t status = cudnnBackendFinalize(handle());
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return false;
  check(status, "finalize a descriptor");
  return true;
}

size_t Descriptor::get_array(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                             void* values, size_t most) const {
  int64_t count = 0;
  check(cudnnBackendGetAttribute(handle(), name, type, static_cast<int64_t>(most), &count, values),
        "get an attribute");
  return std::min<size_t>(count, most);
}

std::vector<Descriptor> Descriptor::get_parts(cudnnBackendAttributeName_t name,
                                              cudnnBackendDescriptorType_t type,
                                              size_t most) const {
  std::vector<Descriptor> parts;
  std::vector<cudnnBackendDescriptor_t> handles;
  for (size_t i = 0; i < most; ++i) handles.push_back(parts.emplace_back(type).handle());
  const size_t count = get_array(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles.data(), most);
  parts.erase(parts.begin() + static_cast<ptrdiff_t>(count), parts.end());
  return parts;
}

Descriptor Graph::tensor(const Tensor& tensor) {
  const cudnnDataType_t type = tensor.type == DType::bf16  ? CUDNN_DATA_BFLOAT16
                               : tensor.type == DType::f16 ? CUDNN_DATA_HALF
                                                           : CUDNN_DATA_FLOAT;
  tensors_.push_back(tensor);
  return describe_tensor(std::ssize(tensors_) - 1, tensor.shape, tensor.pitch, type, false);
}

Descriptor Graph::intermediate(const Shape& shape) {
  tensors_.emplace_back();
  return describe_tensor(std::ssize(tensors_) - 1, shape, shape[1], CUDNN_DATA_FLOAT, true);
}

bool Graph::finalize() {
  return graph_.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations_)
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, cudnn_handle(target_.device))
      .try_finalize();
}

bool Graph::acceptable(const Descriptor& engine, bool precompiled) const {
  const auto behaviours = engine.get<cudnnBackendBehaviorNote_t>(
      CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  if (precompiled != (std::ranges::count(behaviours, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0))
    return false;
  const auto notes = engine.get<cudnnBackendNumericalNote_t>(
      CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  return std::ranges::none_of(notes, [&](cudnnBackendNumericalNote_t note) {
    switch (note) {
      case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
      case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
      case CUDNN_NUMERICAL_NOTE_WINOGRAD:
      case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4:
      case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6:
      case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13:
      case CUDNN_NUMERICAL_NOTE_FFT: return true;
      case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return target_.precision == Precision::fp32;
      case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC: return target_.deterministic;
      default: return false;
    }
  });
}

std::optional<Plan> Graph::try_plan(const Descriptor& configuration) const {
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, cudnn_handle(target_.device))
      .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
  // A suggestion is no promise, and engines decline with statuses of several kinds.
  if (cudnnBackendFinalize(plan.handle()) != CUDNN_STATUS_SUCCESS) return std::nullopt;
  const auto workspace =
      static_cast<size_t>(number(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE));
  if (workspace > kMostWorkspace) return std::nullopt;
  return Plan{plan, workspace};
}

std::vector<std::string> Graph::engines(size_t most, bool precompiled) const {
  std::vector<std::string> names;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph_)
        .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
    if (!names.empty() || !heuristic.try_finalize()) continue;
    for (const Descriptor& configuration : heuristic.get_parts(
             CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMostSuggestions)) {
      const Descriptor engine =
          configuration.get_parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)
              .at(0);
      if (!acceptable(engine, precompiled) || !try_plan(configuration)) continue;
      const std::string name = name_of(configuration, engine);
      if (std::ranges::count(names, name) == 0) names.push_back(name);
      if (names.size() == most) break;
    }
  }
  return names;
}

Plan Graph::plan(const std::string& engine) const {
  std::istringstream words(engine);
  int64_t index = 0;
  words >> index;
  std::vector<Descriptor> knobs;
  int type = 0;
  char equals = 0;
  for (int64_t value = 0; words >> type >> equals >> value;) {
    knobs.push_back(Descriptor(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR)
                        .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE,
                             static_cast<cudnnBackendKnobType_t>(type))
                        .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, Shape{value})
                        .finalize());
  }
  Descriptor configuration(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  configuration.set(CUDNN_ATTR_ENGINECFG_ENGINE,
                    Descriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR)
                        .set(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph_)
                        .set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, Shape{index})
                        .finalize());
  if (!knobs.empty()) configuration.set(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, knobs);
  const std::optional<Plan> built = try_plan(configuration.finalize());
  if (!built) fail("cuDNN cannot build engine {}", engine);
  return *built;
}

void Graph::execute(const Plan& plan, const Stream& stream, const Tensor& workspace) const {
  Shape ids;
  std::vector<const void*> addresses;
  for (int64_t id = 0; id < std::ssize(tensors_); ++id) {
    if (!tensors_[id]) continue;
    ids.push_back(id);
    addresses.push_back(tensors_[id].data());
  }
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .set_array(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses.data(),
                 addresses.size())
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace.mutable_data())
      .finalize();
  cudnnHandle_t handle = cudnn_handle(stream.device());
  check(cudnnSetStream(handle, stream.handle()), "take a stream");
  const cudnnStatus_t status = cudnnBackendExecute(handle, plan.descriptor.handle(), pack.handle());
  // The handle outlives the stream, and building a plan may use it.
  check(cudnnSetStream(handle, nullptr), "leave a stream");
  check(status, "run a convolution");
}

}  // namespace caffeine::ops::cudnn
