"""Weir's recipe for Conan 2. docs/linking.md says how to use it."""

import re
from pathlib import Path
from typing import Any, ClassVar

from conan import ConanFile
from conan.errors import ConanInvalidConfiguration
from conan.tools.cmake import CMake, CMakeToolchain, cmake_layout
from conan.tools.files import copy, load


class Weir(ConanFile):  # type: ignore[misc]
    name = "weir"
    description = "The flow-control core of an inference server, with a C ABI"
    license = "Apache-2.0"
    package_type = "library"
    languages = "C"
    # Conan replaces these two with objects of its own.
    settings: Any = "os", "arch", "compiler", "build_type"
    options: ClassVar[Any] = {"shared": [True, False]}
    default_options: ClassVar = {"shared": False}
    test_package_folder = "build_tests/conan"
    exports_sources = (
        "CMakeLists.txt",
        "Cargo.lock",
        "Cargo.toml",
        "LICENSE",
        "adapters/CMakeLists.txt",
        "build.rs",
        "cmake/*",
        "include/*",
        "src/*",
        "tools/licences.py",
    )

    def set_version(self) -> None:
        manifest = load(self, Path(self.recipe_folder) / "Cargo.toml")
        self.version = re.findall(r'^version = "(.*)"', manifest, re.M)[0]

    def validate(self) -> None:
        if self.settings.os != "Linux":
            raise ConanInvalidConfiguration("This recipe packages Weir for Linux only.")

    def package_id(self) -> None:
        # Rust builds and optimises the library, so one binary serves every compiler and build type.
        del self.info.settings.compiler
        del self.info.settings.build_type

    def layout(self) -> None:
        cmake_layout(self)

    def generate(self) -> None:
        CMakeToolchain(self).generate()

    def build(self) -> None:
        cmake = CMake(self)
        cmake.configure()
        cmake.build(target="weir_shared" if self.options.shared else "weir_static")

    def package(self) -> None:
        source, package = Path(self.source_folder), Path(self.package_folder)
        copy(self, "*", source / "include", package / "include")
        copy(self, "libweir.*", Path(self.build_folder) / "lib", package / "lib")
        if self.options.shared:
            [library] = (package / "lib").iterdir()
            (package / "lib" / "libweir.so").symlink_to(library.name)
        copy(self, "LICENSE", source, package / "licenses")
        self.run(f'python3 "{source}/tools/licences.py" "{package}/licenses/third-party"')

    def package_info(self) -> None:
        self.cpp_info.libs = ["weir"]
        if not self.options.shared:
            self.cpp_info.set_property("cmake_target_aliases", ["weir::static"])
            self.cpp_info.system_libs = ["pthread", "dl", "m", "rt"]
            # Weir's threads may be running its code, so a plugin that holds it must stay loaded.
            self.cpp_info.sharedlinkflags = ["-Wl,-z,nodelete"]
