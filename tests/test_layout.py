"""The architecture's rules: which package may import which, and which Python versions run the code."""

import ast
import subprocess
import tomllib
from graphlib import TopologicalSorter

import pytest
from packaging.specifiers import SpecifierSet

from support.inputs import ROOT

#: Top to bottom. A package may import only those on later lines.
LAYERS = [
    ["causalchapter_jobs"],
    ["causalchapter_actors"],
    ["review"],
    ["search", "export", "training"],
    ["metrics", "model_selection", "outline"],
    ["captioning", "titling", "segmenter"],
    ["llm"],
    ["ingest"],
    ["nn"],
    ["store"],
    ["records", "text"],
    ["errors", "settings"],
]
MODULE_PATHS = {
    ".".join(path.relative_to(package.parent).with_suffix("").parts): path
    for package in (ROOT / "causalchapter", ROOT / "actors/causalchapter_actors", ROOT / "jobs/causalchapter_jobs")
    for path in package.rglob("*.py")
}


def list_imports(module):
    """Includes the imports inside functions and those for type checking."""
    imports = set()
    for node in ast.walk(ast.parse(MODULE_PATHS[module].read_text())):
        if isinstance(node, ast.Import):
            imports.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            submodules = (f"{node.module}.{alias.name}" for alias in node.names)
            imports.update(name if name in MODULE_PATHS else node.module for name in submodules)
    return imports


def get_package(module):
    return module.removeprefix("causalchapter.").partition(".")[0]


IMPORTS = {module: list_imports(module) for module in MODULE_PATHS}


def test_packages_import_only_lower_layers():
    depths = {package: depth for depth, layer in enumerate(LAYERS) for package in layer}
    violations = [
        f"{module} imports {imported}"
        for module, imports in IMPORTS.items()
        for imported in imports & MODULE_PATHS.keys()
        if get_package(imported) != get_package(module) and depths[get_package(imported)] <= depths[get_package(module)]
    ]
    assert violations == []


def test_no_module_is_in_an_import_cycle():
    assert set(TopologicalSorter(IMPORTS).static_order()) >= MODULE_PATHS.keys()  # A cycle raises CycleError.


@pytest.mark.parametrize(("library", "expected"), [("ray", []), ("vllm", ["causalchapter.llm.vllm_engine"])])
def test_the_library_confines_its_frameworks(library, expected):
    importers = [module for module, imports in IMPORTS.items() if library in map(get_package, imports)]
    assert [module for module in importers if module.startswith("causalchapter.")] == expected


def test_the_library_has_at_most_four_modules_outside_packages():
    assert len(list((ROOT / "causalchapter").glob("*.py"))) <= 4


@pytest.mark.slow
def test_the_benchmarks_run_on_python_3_12_with_only_the_model_libraries():
    """`make test` creates this environment. It has PyTorch, transformers, peft and open_clip."""
    command = [ROOT / ".tools/gpu-host/bin/python3.12", "-m", "benchmarks", "--tiny"]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert len({line.split()[1] for line in process.stdout.splitlines()[4:]}) == 7


def test_the_package_the_image_and_uv_agree_on_the_python_version():
    version = (ROOT / ".python-version").read_text().strip()
    supported = SpecifierSet(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"])
    assert list(supported.filter(f"3.{minor}" for minor in range(8, 30))) == [version]
    assert f"FROM python:{version}-" in (ROOT / "cluster/Dockerfile").read_text()
