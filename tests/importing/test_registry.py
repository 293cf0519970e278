"""The MCP registry's `server.json`, read as its schema of 2025-12-11 describes it."""

import pytest

from tests.importing.imports import imported, specs

URL = "https://a.example/mcp"


def package(**fields):
    """The spec of a server with one package, and the warnings as one text."""
    result = imported({"name": "a", "packages": [{"registryType": "pypi", "identifier": "a"} | fields]})
    return specs(result)["a"], "\n".join(map(str, result.warnings))


def flag(name, **fields):
    return {"type": "named", "name": name, **fields}


@pytest.mark.parametrize(
    ("identifier", "image"),
    [("team/a", "images.example/team/a:1"), ("a", "images.example/a:1"), ("other.example/a", "other.example/a:1")],
)
def test_an_image_comes_from_the_registry_that_the_file_names(identifier, image):
    given = {"identifier": identifier, "version": "1", "registryBaseUrl": "https://images.example/"}
    assert package(registryType="oci", **given) == ({"image": image}, "")


@pytest.mark.parametrize(
    ("setting", "args"),
    [
        ({"value": "false"}, ["--write=false"]),
        ({"value": "true"}, ["--write"]),
        ({"default": "false"}, []),
        ({"value": "{on}", "variables": {"on": {"default": "false"}}}, ["--write=false"]),
    ],
    ids=str,
)
def test_a_switch_that_the_file_turns_off_is_not_left_to_the_servers_default(setting, args):
    assert package(packageArguments=[flag("--write", format="boolean", **setting)])[0]["args"] == ["a", *args]


def test_a_required_switch_is_never_turned_on_silently():
    spec, warnings = package(packageArguments=[flag("--write", format="boolean", isRequired=True)])
    assert spec["args"] == ["a", "--write"]
    assert "gives --write no value" in warnings


@pytest.mark.parametrize("name", ["path", "home", "user"])
def test_an_input_does_not_take_the_name_of_a_variable_that_every_process_has(name):
    spec, _ = package(packageArguments=[{"type": "positional", "valueHint": name, "isRequired": True}])
    assert spec["args"] == ["a", f"${{env:INPUT_{name.upper()}}}"]


@pytest.mark.parametrize(
    ("argument", "place"),
    [
        (flag("--port", default="81"), "--port"),
        (flag("--port", default="81"), "port"),
        ({"type": "positional", "valueHint": "listen_on", "value": "81"}, "listen_on"),
    ],
)
def test_a_packages_url_may_refer_to_its_arguments(argument, place):
    transport = {"type": "streamable-http", "url": f"http://localhost:{{{place}}}/mcp"}
    spec, warnings = package(registryType="oci", packageArguments=[argument], transport=transport)
    assert (spec.get("port"), warnings) == (81, "")


@pytest.mark.parametrize(
    ("kind", "hint", "command"), [("npm", "node", "npx"), ("npm", "bunx", "bunx"), ("pypi", "python", "uvx")]
)
def test_a_hint_that_names_only_the_language_gets_its_package_runner(kind, hint, command):
    assert package(registryType=kind, runtimeHint=hint)[0]["command"] == command


def test_a_package_whose_hash_must_be_checked_is_disabled():
    spec, warnings = package(fileSha256="0" * 64)
    assert spec["enabled"] is False
    assert "fileSha256" in warnings


def test_variables_do_not_nest():
    inner = {"value": "{v}", "variables": {"v": {"value": "deep"}}}
    assert package(packageArguments=[{"value": "{v}", "variables": {"v": inner}}])[0]["args"] == ["a", "{v}"]


def test_a_value_that_its_variables_make_too_long_is_left_out():
    spec, warnings = package(packageArguments=[{"value": "{v}" * 100, "variables": {"v": {"value": "-" * 1000}}}])
    assert spec["args"] == ["a", "REPLACE-ME"]
    assert "passes 32768 characters" in warnings


def test_a_clients_own_list_of_packages_does_not_hide_its_servers():
    assert specs(imported({"packages": ["theme"], "mcpServers": {"a": {"url": URL}}})) == {"a": {"url": URL}}
