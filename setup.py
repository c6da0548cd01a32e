from setuptools import setup

setup(
    cffi_modules=[
        "engine/csrc/build.py:builder",
        "engine/csrc/glm_build.py:builder",
        "engine/csrc/sparse_text_build.py:builder",
        "engine/csrc/trees_build.py:builder",
    ]
)
