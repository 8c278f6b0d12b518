"""What the adapters ask of the libraries that they join."""

import re

from support import ROOT, HostProject


def test_the_grpc_adapter_uses_only_grpcs_public_api():
    private = re.compile(
        r"<grpc\w*/impl/|\b(internal|experimental|grpc_core)::|\bInternal[A-Z]|SerializationTraits"
    )
    sources = list(ROOT.glob("adapters/grpc/src/*"))
    assert sources
    assert [source.name for source in sources if private.search(source.read_text())] == []


def test_a_grpc_that_is_too_old_is_refused_with_the_least_version(tmp_path, installed):
    old = tmp_path / "old/lib/cmake/grpc"
    old.mkdir(parents=True)
    (old / "gRPCConfig.cmake").write_text("add_library(gRPC::grpc++ INTERFACE IMPORTED)")
    body = f"""
        include(CMakePackageConfigHelpers)
        write_basic_package_version_file([[{old}/gRPCConfigVersion.cmake]]
          VERSION 1.38.1 COMPATIBILITY AnyNewerVersion)
        find_package(Protobuf MODULE REQUIRED)
        set(CMAKE_FIND_ROOT_PATH [[{tmp_path}]] [[{installed}]])
        set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
        find_package(weir REQUIRED COMPONENTS grpc)
    """
    host = HostProject(tmp_path, body, language="CXX")
    message = host.configure(f"-DCMAKE_PREFIX_PATH={installed};{tmp_path / 'old'}", fails=True)
    assert "gRPC 1.39 or later" in message
