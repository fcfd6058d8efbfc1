"""What makes the step fast on a GPU, checked on a CPU; and on a GPU where there is one."""

from dataclasses import replace

import pytest
import torch
from helpers import HEADS, NECKS, make_batch, make_model
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close

from detectors.cli.config import compose
from detectors.data import read_coco
from detectors.data.loader import Batches
from detectors.heads.postprocess import TestConfig
from detectors.heads.predictors import Output
from detectors.ops.layers import group_norm
from detectors.training import devices
from detectors.training.recipe import Recipe
from detectors.training.step import Step, quotients

SCENE = [[[10, 8, 50, 40], [60, 20, 90, 60], [0, 40, 30, 64]], [[5, 4, 31, 34]]]
RECIPE = Recipe(epochs=1, batch_size=2, lr=0.01, image_size=96, short_side=64, clip=10)
MAIN_HEADS = ["fcos", "ssd", "faster_rcnn"]
MODELS = [f"head={head}" for head in HEADS] + [f"head=retinanet neck={neck}" for neck in NECKS if neck != "fpn"]


def slow_but_for_the_main_heads(models):
    return [m if m.removeprefix("head=") in MAIN_HEADS else pytest.param(m, marks=pytest.mark.slow) for m in models]


def batch(**options):
    return make_batch(SCENE, sizes=[(96, 64), (70, 50)], ignore=[[2], []], **options)


def gradients(step, batch):
    step.model.zero_grad()
    values = step.backward(batch)
    return values, {name: p.grad.clone() for name, p in step.model.named_parameters() if p.requires_grad}


@pytest.fixture
def graphs(monkeypatch):
    """Has `torch.compile` trace forward and backward without generating code, which is slow; lists its graphs."""
    seen, compile_ = [], torch.compile

    def backend(graph, inputs):
        seen.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    torch.compiler.reset()
    monkeypatch.setattr(torch, "compile", lambda function, **options: compile_(function, backend=backend, **options))
    return seen


@pytest.mark.parametrize("overrides", slow_but_for_the_main_heads(MODELS))
def test_network_and_loss_each_trace_whole_and_equal_eager(overrides, graphs):
    model = make_model(*overrides.split())
    assert_close(gradients(Step(model, RECIPE, compiled=True), batch()), gradients(Step(model, RECIPE), batch()))
    assert len(graphs) == 2


@pytest.mark.slow
@pytest.mark.parametrize("head", ["fcos", "faster_rcnn"])
def test_the_step_traces_whole_in_bfloat16_too(head, graphs):
    model = make_model(f"head={head}")
    compiled, _ = gradients(Step(model, replace(RECIPE, precision="bfloat16"), compiled=True), batch())
    assert_close(compiled["loss/total"], gradients(Step(model, RECIPE), batch())[0]["loss/total"], rtol=0.1, atol=0)
    assert len(graphs) == 2 and "group_norm" not in graphs[0].code


def traced_and_eager(layer, x):
    """Its output and gradients under bfloat16."""
    results, inputs = [], [x.requires_grad_(), *layer.parameters()]
    for function in (torch.compile(layer, fullgraph=True), layer):
        with devices.autocast(x.device, torch.bfloat16):
            y = function(x)
        results.append([y, *torch.autograd.grad(y, inputs, torch.arange(y.numel()).view_as(y).cos())])
    return results


def test_group_norm_from_moments_equals_pytorchs(graphs):
    torch.manual_seed(0)
    layer = group_norm(24)
    for parameter in layer.parameters():
        parameter.data.normal_()
    assert_close(*traced_and_eager(layer, 2 * torch.randn(2, 24, 3, 5) + torch.randn(24, 1, 1)))
    assert "group_norm" not in graphs[0].code


def test_padded_output_channels_change_nothing(graphs):
    torch.manual_seed(0)
    traced, eager = traced_and_eager(Output(8, 1, [0.0, 1, 2, 3, 4]), torch.randn(2, 8, 3, 5))
    assert_close([x.bfloat16() for x in traced], [x.bfloat16() for x in eager])
    (convolution,) = (node for node in graphs[0].graph.nodes if "conv2d" in str(node.target))
    assert convolution.meta["example_value"].shape[1] == 8


def test_more_objects_do_not_recompile_the_network(graphs):
    step = Step(make_model("head=ssd"), RECIPE, compiled=True)
    for slots in (8, 32, 8):
        step(batch(slots=slots), lr=0.01 / slots)
    assert len(graphs) == 3


@pytest.mark.slow
@pytest.mark.parametrize("head", MAIN_HEADS)
def test_generated_code_equals_eager(head):
    torch.compiler.reset()
    model = make_model(f"head={head}")
    compiled, eager = (gradients(Step(model, RECIPE, compiled), batch()) for compiled in (True, False))
    assert_close(compiled, eager, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("overrides", MODELS)
def test_the_step_runs_on_tensors_that_have_no_values(overrides):
    """Fake tensors fail at any `.item()` or data-dependent shape."""
    model, real = make_model(*overrides.split()), batch()
    with FakeTensorMode() as mode:
        for module in model.modules():
            for table in (module._parameters, module._buffers):
                table.update({name: mode.from_tensor(x) for name, x in table.items() if x is not None})
        fake = torch.utils._pytree.tree_map_only(torch.Tensor, mode.from_tensor, real)
        values = Step(model, RECIPE)(fake, lr=0.01)
        with pytest.raises(Exception, match="_local_scalar_dense"):
            values["loss/total"].item()


@pytest.mark.parametrize("head", HEADS)
def test_no_tensor_is_made_on_the_wrong_device(head):
    model, given = make_model(f"head={head}").to("meta"), batch().to("meta")
    outputs = model(given.images)
    values = [*quotients(model.head.losses(outputs, given)).values(), *model.head.detect(outputs, given, TestConfig())]
    assert all(x.is_meta for x in values)


def test_sgd_survives_a_first_step_that_float16_skips():
    step = Step(make_model("head=ssd"), replace(RECIPE, optimizer="sgd", precision="float16"))
    step.scaler = torch.GradScaler("cpu", init_scale=2.0**40)
    scales = [step(batch(), lr=0.01)["schedule/loss_scale"].item() for _ in range(2)]
    assert scales == [2.0**40, 2.0**39]
    assert not any(state["momentum_buffer"].any() for state in step.optimizer.state.values())


@pytest.mark.parametrize("head", HEADS)
def test_bfloat16_leaves_geometry_and_losses_in_float32(head):
    model, given = make_model(f"head={head}"), batch()
    exact = quotients(model.head.losses(model(given.images), given))
    with devices.autocast(torch.device("cpu"), torch.bfloat16):
        outputs = model(given.images)
        predictions = getattr(outputs, "rpn", outputs)
        priors = model.head.priors(outputs, given)
        match = model.head.assign(outputs, given)
        values = quotients(model.head.losses(outputs, given))
        found = model.head.detect(outputs, given, TestConfig(score_floor=0))
    assert getattr(predictions, "logits", predictions).dtype == torch.bfloat16
    floats = priors.boxes, match.boxes, found.boxes, found.scores, *values.values()
    assert {x.dtype for x in floats} == {torch.float32}
    assert not torch.equal(found.boxes, found.boxes.bfloat16().float())
    assert_close(values["loss/total"], exact["loss/total"], rtol=0.1, atol=0)


@pytest.mark.parametrize(("name", "recipe"), [("voc2007-small", "short"), ("coco-sample", "1x")])
def test_an_epoch_of_real_data_meets_few_shapes(real_data, name, recipe):
    recipe = Recipe.from_config(compose([f"recipe={recipe}"])["recipe"])
    batches = Batches(read_coco("train", real_data / name, limit=800), recipe.resize, 4, recipe.augment)
    shapes = {(b.images.shape, b.targets.boxes.shape) for b in batches.load(batches.shuffled(epoch=0))}
    assert len({images for images, _ in shapes}) <= 3  # compiles of the network
    assert len(shapes) <= 9  # and of the loss


def test_auto_compiles_only_long_runs_on_cuda(monkeypatch):
    monkeypatch.setattr(devices, "compile_obstacle", lambda device: None)
    cuda, coco_step = torch.device("cuda"), 16 * 800 * 1344
    assert devices.pick_compile("auto", cuda, 88_000, coco_step, canvases=3)
    assert not devices.pick_compile("auto", cuda, 1300, 16 * 384 * 288, canvases=3)
    assert not devices.pick_compile("auto", torch.device("cpu"), 88_000, coco_step, canvases=3)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("head", HEADS)
def test_on_cuda_the_loss_equals_the_cpus_and_one_stage_never_waits(head):
    model, given = make_model(f"head={head}"), batch()
    expected = Step(model, RECIPE).backward(given)["loss/total"]
    model.zero_grad()
    step, given = Step(model.cuda(), RECIPE), given.to("cuda")
    assert_close(step(given, lr=0)["loss/total"].cpu(), expected, rtol=0.1, atol=0)
    if not hasattr(model.head, "rpn"):
        torch.cuda.set_sync_debug_mode("error")
        try:
            step(given, lr=0.01)
        finally:
            torch.cuda.set_sync_debug_mode("default")
