"""Imports the files of `trtexec`, with the ONNX model that the engine was built from if there is one."""

from collections.abc import Iterator, Sequence

from opblame.build.builder import CaptureBuilder
from opblame.build.device.summary import summary_of_sums
from opblame.build.launches import unmatched_launch
from opblame.io.streams import InputFile
from opblame.model.compilation import Launch
from opblame.model.device import DeviceLaunch, DeviceWork
from opblame.model.errors import ONE_BUILD, OpblameError
from opblame.model.graph import Graph
from opblame.model.profile import Profile
from opblame.model.text import plural
from opblame.model.timing import Finding, Inference, LaunchTime
from opblame.tools.base.import_files import ImportFiles
from opblame.tools.base.import_steps import check_names, read_model
from opblame.tools.base.tool import Progress
from opblame.tools.tensorrt.engine_graph import REFORMAT, engine_graph, layer_work, stand_in_model
from opblame.tools.tensorrt.exports import Layer, LayerTimes, read_layers, read_profile
from opblame.tools.tensorrt.file_kinds import LAYERS, PROFILE
from opblame.tools.tensorrt.layer_names import foreign_nodes, is_reformat, likely_nodes, stated_names

_MIN_FINDING_SHARE = 0.02
_DETAILS_NOTE = (
    "the layers' kernels, types and edges are not known; add the file of --exportLayerInfo, "
    "from an engine that was built with --profilingVerbosity=detailed"
)


def _timed_layers(
    times: LayerTimes, described: Sequence[Layer], profile: InputFile, layer_file: object
) -> list[Layer]:
    """Returns the layers of the profile, each with what the file of layers says of it."""
    by_name = {layer.name: layer for layer in described}
    foreign = [name for name, _ in times.ms if name not in by_name]
    if described and foreign:
        raise OpblameError(f"{profile} has the layer '{foreign[0]}', which {layer_file} lacks", ONE_BUILD)
    return [by_name.get(name) or Layer(name) for name, _ in times.ms]


def _corrected(launch: Launch, layer: Layer) -> Launch:
    """A reformat belongs to no node. Any other layer that no node explains is unknown, and not inserted."""
    if is_reformat(layer):
        return unmatched_launch(layer.name, REFORMAT, None, launch.site, launch.lead)._replace(inserted=True)
    if launch.inserted or not launch.nodes:
        return unmatched_launch(
            layer.name, layer.layer_type or "Layer", launch.kernel, launch.site, launch.lead
        )
    return launch


def _add_layers(
    builder: CaptureBuilder, layers: Sequence[Layer], model: Graph | None, shown: InputFile
) -> None:
    if model:
        names = [
            [*stated_names(layer), *(each.name for each in layer.outputs)]
            for layer in layers
            if stated_names(layer)
        ]
        check_names(names, model, shown, builder.about.model)
    else:
        builder.note("without the model, the nodes are those that the layers are named after; add the .onnx")
    if not any(layer.outputs for layer in layers):
        builder.note(_DETAILS_NOTE)
    builder.add_source_graph(model or stand_in_model(layers))
    inferred = foreign_nodes(layers, model) if model else {}
    names_of = stated_names if model else likely_nodes
    engine = engine_graph(layers, lambda layer: inferred.get(layer.name) or names_of(layer))
    builder.add_executed_graph(engine, range(len(layers)))
    for position, layer in enumerate(layers):
        launch = builder.launches[position]
        if layer.name in inferred:
            launch = launch._replace(basis="inferred")
        builder.launches[position] = _corrected(launch, layer)


def _find_reformats(layers: Sequence[Layer], ms: Sequence[float]) -> Iterator[Finding]:
    reformats = [index for index, layer in enumerate(layers) if is_reformat(layer) and ms[index]]
    reformats.sort(key=lambda index: -ms[index])
    total_ms = sum(ms[index] for index in reformats)
    if reformats and total_ms >= _MIN_FINDING_SHARE * sum(ms):
        text = f"TensorRT reformats tensors in {plural(len(reformats), 'layer')}, which belong to no node"
        yield Finding("conversions", text, total_ms, reformats, f"most in {layers[reformats[0]].name}")


def _profile(builder: CaptureBuilder, layers: Sequence[Layer], times: LayerTimes) -> Profile:
    ms = [layer_ms for _, layer_ms in times.ms]
    about = builder.about
    about.timeline = "device"
    about.device = summary_of_sums(sum(ms), kernels=len(ms))
    about.are_means = True
    inferences = plural(times.inferences, "inference") if times.inferences else "some inferences"
    builder.note(
        f"times are trtexec's means over {inferences}; timing each layer slows it, so they add up to more "
        "than the engine's latency"
    )
    return Profile(
        total_ms=sum(ms),
        totals=[LaunchTime(layer_ms, calls=1) for layer_ms in ms],
        inferences=[Inference(sum(ms), [])],
        counted_work=[layer_work(layer) for layer in layers],
        findings=list(_find_reformats(layers, ms)),
        device_work=DeviceWork([DeviceLaunch()] * len(ms), tracks=[], events={}),
    )


def import_files(files: ImportFiles, builder: CaptureBuilder, progress: Progress) -> Profile:
    """Imports the files of one engine. Its layers alone give the stages, and no times."""
    about = builder.about
    profile_file = files.one(PROFILE, "profiles of trtexec")
    layer_file = files.one(LAYERS, "lists of an engine's layers")
    main_file = profile_file or layer_file
    assert main_file
    layers = read_layers(layer_file) if layer_file else []
    times = read_profile(profile_file) if profile_file else None
    if times:
        layers = _timed_layers(times, layers, main_file, layer_file)
    if not layers:
        raise OpblameError(
            f"{main_file} lists no layer", "have trtexec write it again with --exportLayerInfo"
        )
    model = read_model(files, about)
    about.model = about.model or main_file.name
    about.setup = "TensorRT"
    _add_layers(builder, layers, model, main_file)
    if times is None:
        builder.note("there are no times; add the file of --exportProfile")
        return Profile(0.0, [LaunchTime(0.0, calls=0)] * len(layers))
    return _profile(builder, layers, times)
