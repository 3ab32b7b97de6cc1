self-hosted-runner:
  labels: [gpu, edgetpu, npu]
config-variables: [HAS_GPU_RUNNER, HAS_EDGETPU_RUNNER, HAS_NPU_RUNNER]
