import io
import json
from contextlib import closing
from http.client import HTTPConnection

import pytest
from PIL import Image


def ask(server, path, body=None, **headers):
    with closing(HTTPConnection("127.0.0.1", server.server_port)) as connection:
        content = body if body is None or isinstance(body, bytes) else json.dumps(body)
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request("GET" if body is None else "POST", path, content, headers)
        response = connection.getresponse()
        return response.status, response.read()


def test_it_listens_on_loopback(server):
    assert server.socket.getsockname()[0] == "127.0.0.1"


@pytest.mark.parametrize(
    "header",
    [
        {"Host": "other.test"},
        {"Origin": "http://other.test"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site"},
    ],
)
def test_other_sites_are_refused(server, diary, header):
    picture = f"/photo/{diary.photo('1-pizza-0.jpg').id}"
    for request in (("/api/search", {"query": "pizza"}), (picture,)):
        assert ask(server, *request)[0] == 200
        assert ask(server, *request, **header)[0] == 403


def test_only_indexed_photos_are_served_and_without_their_metadata(server, diary):
    photo = diary.photo("1-pizza-0.jpg")
    served = Image.open(io.BytesIO(ask(server, f"/photo/{photo.id}")[1]))
    assert (served.size, dict(served.getexif())) == ((64, 48), {})
    for path in ("/photo/../index.db", f"/photo/{photo.path}", "/photo/" + "0" * 16, "/../api.py"):
        assert ask(server, path)[0] == 404


def test_the_page_cannot_name_a_file_to_open(server, album):
    status, answer = ask(server, "/api/search", {"like": str(album.add("outside.jpg"))})
    assert (status, b"is not in the index" in answer) == (400, True)


@pytest.mark.parametrize(
    "body",
    [
        b"{",
        [],
        {},
        {"query": 1},
        {"query": "a", "n": 0},
        {"filters": [1]},
        {"upload": "AAAA"},
        {"upload": "é"},
    ],
)
def test_bad_requests_get_a_message(server, body):
    status, answer = ask(server, "/api/search", body)
    assert (status, list(json.loads(answer))) == (400, ["error"])
