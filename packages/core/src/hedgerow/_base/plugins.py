"""The registry: every model, exchanger, format and so on is found here by name."""

import functools
import logging
from collections.abc import Callable, Mapping
from importlib.metadata import entry_points
from types import ModuleType
from typing import Any, NamedTuple

import pluggy

from . import hookspecs
from .errors import PluginError, suggest

log = logging.getLogger("hedgerow")
hookimpl = pluggy.HookimplMarker("hedgerow")

KINDS = ("exchangers", "readouts", "models", "presets", "tasks", "formats", "datasets", "transforms", "studies")
_PROVIDERS = {
    "exchangers": "hedgerow-exchangers",
    "models": "hedgerow-models",
    "presets": "hedgerow-models",
    "studies": "hedgerow-models",
    "formats": "hedgerow-datasets",
    "datasets": "hedgerow-datasets",
    "transforms": "hedgerow-datasets",
}


class Entry(NamedTuple):
    """A registered factory, and the name of the plugin that gave it."""

    factory: Callable[..., Any]
    plugin: str


class Registry:
    """Loads plugins one by one, so that a broken one is reported and the others still work."""

    def __init__(self) -> None:
        self.manager = pluggy.PluginManager("hedgerow")
        self.manager.add_hookspecs(hookspecs)
        self.problems: list[str] = []
        self._entries: dict[str, dict[str, Entry]] = {}
        # The first to claim a name keeps it, so Hedgerow's own packages go first.
        own = {"hedgerow-core", *_PROVIDERS.values()}
        for point in sorted(entry_points(group="hedgerow"), key=lambda p: (p.name not in own, p.name)):
            try:
                self.add(point.load(), point.name)
            except Exception as error:
                self._report(point.name, f"failed to load: {type(error).__name__}: {error}")

    def add(self, plugin: object, name: str) -> None:
        try:
            self.manager.register(plugin, name)
            self.manager.check_pending()
        except pluggy.PluginValidationError as error:
            self.manager.unregister(plugin)
            raise PluginError(f"Plugin {name!r} has a bad hook: {error}") from error
        self._entries.clear()

    def remove(self, name: str) -> None:
        if self.manager.has_plugin(name):
            self.manager.unregister(name=name)
        self._entries.clear()

    def entries(self, kind: str) -> Mapping[str, Entry]:
        if kind not in KINDS:
            raise PluginError(f"There is no kind of plugin called {kind!r}. {suggest(kind, KINDS)}")
        if kind not in self._entries:
            found: dict[str, Entry] = {}
            for hook in getattr(self.manager.hook, f"hedgerow_{kind}").get_hookimpls():
                for name, factory in self._offers(hook, kind).items():
                    if name in found:
                        owner = found[name].plugin
                        self._report(hook.plugin_name, f"offers {name!r}, which {owner!r} has already")
                    else:
                        found[name] = Entry(factory, hook.plugin_name)
            self._entries[kind] = found
        return self._entries[kind]

    def _offers(self, hook: pluggy.HookImpl, kind: str) -> Mapping[str, Any]:
        try:
            offers = hook.function()
        except Exception as error:
            self._report(hook.plugin_name, f"failed in hedgerow_{kind}: {type(error).__name__}: {error}")
            return {}
        if isinstance(offers, Mapping) and all(isinstance(k, str) and callable(v) for k, v in offers.items()):
            return offers
        self._report(hook.plugin_name, f"must return a mapping from names to factories in hedgerow_{kind}")
        return {}

    def _report(self, plugin: str, problem: str) -> None:
        message = f"Plugin {plugin!r} {problem}"
        if message not in self.problems:
            self.problems.append(message)
            log.warning("%s", message)


@functools.cache
def _registry() -> Registry:
    return Registry()


def plugins(kind: str) -> Mapping[str, Entry]:
    """Everything registered of one kind, such as "models", by name."""
    return _registry().entries(kind)


def declaring(kind: str, attribute: str) -> list[str]:
    """The names of those of one kind that set an attribute, such as the models with `is_baseline`."""
    return [name for name, entry in plugins(kind).items() if getattr(entry.factory, attribute, False)]


def plugin_problems() -> list[str]:
    """What has gone wrong with plugins so far, a sentence each."""
    return list(_registry().problems)


def install_hint(kind: str) -> str:
    """Which package to install for the built-ins of a kind, or nothing if it is there."""
    package = _PROVIDERS.get(kind)
    if package is None or _registry().manager.has_plugin(package):
        return ""
    return f"The built-in {kind} come with the package {package}, which is not installed."


def find(kind: str, name: str) -> Callable[..., Any]:
    """The factory registered under a name."""
    entries = plugins(kind)
    if name not in entries:
        hint = install_hint(kind) or suggest(name, entries)
        singular = "study" if kind == "studies" else kind.removesuffix("s")
        raise PluginError(" ".join([f"There is no {singular} called {name!r}.", hint, *plugin_problems()]))
    return entries[name].factory


def register(name: str, plugin: object = None, **offers: Mapping[str, Callable[..., Any]]) -> None:
    """Add a plugin without packaging it, replacing an earlier one of that name.

    Pass an object with `hookimpl` functions, or the factories by kind:
    `register("mine", exchangers={"mean": MeanExchanger})`.
    """

    def hook(factories: Mapping[str, Callable[..., Any]]) -> Callable[[], Any]:
        return hookimpl(lambda: factories)

    if plugin is None:
        plugin = ModuleType(name)
        vars(plugin).update({f"hedgerow_{kind}": hook(factories) for kind, factories in offers.items()})
    unregister(name)
    _registry().add(plugin, name)


def unregister(name: str) -> None:
    """Remove a plugin that `register` added."""
    _registry().remove(name)
