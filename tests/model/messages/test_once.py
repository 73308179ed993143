import random

from agenteye._model.messages.once import ConvertOnce


def test_each_message_is_converted_once_though_conversations_take_turns():
    converted = []
    convert = ConvertOnce(lambda message: converted.append(message) or message["n"])
    rng, histories = random.Random(1), [[], [], []]
    for number in range(300):
        history = rng.choice(histories)
        history.append({"n": number})
        assert convert([dict(message) for message in history]) == [message["n"] for message in history]
    assert len(converted) == 300


def test_nor_does_a_sliding_window_convert_one_again():
    converted, history = [], [{"n": number} for number in range(50)]
    convert = ConvertOnce(lambda message: converted.append(message) or message["n"])
    for start in range(41):
        assert convert(history[start : start + 10]) == list(range(start, start + 10))
    assert converted == history
