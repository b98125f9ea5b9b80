"""The built-in components, a package for each stage: options, and a call into the layers below."""
