"""The engines that run a simulated audit: local processes, or Flower's runtime on Ray."""
