from trt.importing.names import unknown_name


def test_the_nearest_names_come_first():
    message = str(unknown_name("output", "porb", ["data", "prob", "fc8"]))
    assert message == "there is no output named 'porb'. The nearest are 'prob'."


def test_without_a_near_name_a_few_are_all_listed_and_many_are_not():
    assert str(unknown_name("input", "x", iter(["data", "info"]))).endswith("Choose from 'data', 'info'.")
    assert str(unknown_name("node", "x", (f"conv{index}" for index in range(99)))).count("conv") == 5
