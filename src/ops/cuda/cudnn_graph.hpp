#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ops/cuda/libraries.hpp"
#include "runtime/program.hpp"

namespace caffeine::ops::cudnn {

// An object of cuDNN's graph API, which keeps alive the ones that it was given.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type);

  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                  const T& value) {
    return set_array(name, type, &value, 1);
  }
  Descriptor& set(cudnnBackendAttributeName_t name, const Shape& numbers);
  Descriptor& set(cudnnBackendAttributeName_t name, const std::vector<Descriptor>& parts);
  Descriptor& set(cudnnBackendAttributeName_t name, const Descriptor& part) {
    return set(name, std::vector{part});
  }
  Descriptor& set_array(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                        const void* values, size_t count);
  Descriptor& finalize();
  // False if cuDNN does not support what is described.
  bool try_finalize();

  template <class T>
  std::vector<T> get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                     size_t most = 1) const {
    std::vector<T> values(most);
    values.resize(get_array(name, type, values.data(), most));
    return values;
  }
  std::vector<Descriptor> get_parts(cudnnBackendAttributeName_t name,
                                    cudnnBackendDescriptorType_t type, size_t most) const;
  cudnnBackendDescriptor_t handle() const { return state_->handle; }

 private:
  struct State {
    cudnnBackendDescriptor_t handle = nullptr;
    std::vector<Descriptor> parts;
    ~State();
  };
  size_t get_array(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, void* values,
                   size_t most) const;

  std::shared_ptr<State> state_;
};

struct Plan {
  Descriptor descriptor;
  size_t workspace_bytes;
};

// Operations over tensors, with the engines that can run them.
class Graph {
 public:
  explicit Graph(const Target& target) : target_(target) {}

  Descriptor tensor(const Tensor& tensor);
  // Float values between two operations, which never reach memory.
  Descriptor intermediate(const Shape& shape);
  void add(const Descriptor& operation) { operations_.push_back(operation); }
  // False if cuDNN does not know the pattern.
  bool finalize();

  // The first engines, precompiled or not, that cuDNN suggests, are as exact as the target asks,
  // and build. Each is named by its number and the settings of its knobs.
  std::vector<std::string> engines(size_t most, bool precompiled) const;
  Plan plan(const std::string& engine) const;
  void execute(const Plan& plan, const Stream& stream, const Tensor& workspace) const;

 private:
  bool acceptable(const Descriptor& engine, bool precompiled) const;
  std::optional<Plan> try_plan(const Descriptor& configuration) const;

  Target target_;
  std::vector<Tensor> tensors_;  // by id; "none" for an intermediate
  std::vector<Descriptor> operations_;
  Descriptor graph_{CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR};
};

}  // namespace caffeine::ops::cudnn
