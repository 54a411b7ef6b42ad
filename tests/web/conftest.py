import re

import pytest
import requests
from support.web import served

from rackwatch.controller.web.access import read_token


class Visitor(requests.Session):
    def __init__(self, site):
        super().__init__()
        self.trust_env, self.site = False, site

    def request(self, method, url, **options):
        return super().request(method, self.site.config.web.url + url, timeout=60, **options)

    def sign_in(self):
        self.get("/", params={"token": read_token(self.site.config)})
        return self

    def submit(self, path, **fields):
        csrf = re.search(r'name="csrf" value="(.+?)"', self.get("/sign-in").text)[1]
        return self.post(path, data={"csrf": csrf, "name": "on-call"} | fields)


@pytest.fixture
def visit():
    return Visitor


@pytest.fixture
def site(tmp_path):
    with served(tmp_path) as site:
        yield site


@pytest.fixture
def admin(site):
    with Visitor(site) as visitor:
        yield visitor.sign_in()
