import pytest

from opblame.model.code_privacy import MAX_LINE_LENGTH, shareable_code


@pytest.mark.parametrize(
    ("line", "shared"),
    [
        ('load(name, token="hunter2")', 'load(name, token="(hidden)")'),
        ("os.environ['HF_TOKEN'] = 'hunter2'", "os.environ['HF_TOKEN'] = '(hidden)'"),
        ('f({"api_key": "hunter2"})', 'f({"api_key": "(hidden)"})'),
        ('f("hf_abcdefghijkl")', 'f("(hidden)")'),
        ('f("0a1b2c3d4e5f6a7b8c9d0e1f")', 'f("(hidden)")'),
        ("y = x  # password: hunter2", "y = x  # password: (hidden)"),
        ('get("https://alice:hunter2@host/x")', 'get("https://...")'),
        ('load("/home/alice/My Files/w.pt", 1)', 'load(".../w.pt", 1)'),
        ('chdir("/home/alice.smith")', 'chdir("...")'),
        ('load(r"C:\\Users\\alice\\w.pt")', 'load(r".../w.pt")'),
        ('load("~alice/w.pt")', 'load(".../w.pt")'),
        ('load(f"/data/{name}")', 'load(f"...")'),
        ("y = x  # from /home/alice/notes.txt", "y = x  # from .../notes.txt"),
        ('secret = """hunter2', 'secret = """(hidden)'),
        (f"w = tensor({[0.5] * 20})", "w = tensor([...])"),
    ],
)
def test_secrets_paths_and_weights_go(line, shared):
    assert shareable_code(line) == shared


@pytest.mark.parametrize(
    "line",
    [
        "    y = a /b/c + self.key(x) // 2",
        'key = rearrange(key, "b n (h d) -> b h n d", h=8)',
        'y = F.gelu(token, approximate="")',
        'y = F.interpolate(x, mode="nearest")  # up/down, in a / b',
        'tokenizer = load("sentence-transformers/all-MiniLM-L6-v2")',
        'y = outputs["last_hidden_state"]',
    ],
)
def test_ordinary_code_stays(line):
    assert shareable_code(line) == line


def test_a_long_line_is_cut_after_its_secret_is_gone():
    shared = shareable_code("x + " * 55 + 'f("hf_' + "a" * 10**6 + '")' + " + x" * 99)
    assert "hf_" not in shared
    assert len(shareable_code("x + " * 10**6)) == MAX_LINE_LENGTH
