"""Stands in for a person at a browser, on oidc-provider's own login and consent pages.

As a program it takes the page's URL, so the variable BROWSER can name it.
"""

import re
import sys
from urllib.error import HTTPError
from urllib.parse import urlencode, urljoin
from urllib.request import HTTPCookieProcessor, HTTPRedirectHandler, ProxyHandler, build_opener


class Stay(HTTPRedirectHandler):
    def redirect_request(self, *arguments):
        return None


def logIn(url, comeBack=True):
    """Gives the address with the answer, having gone there unless `comeBack` is false."""
    opener, form = build_opener(ProxyHandler({}), HTTPCookieProcessor(), Stay()), None
    for _ in range(20):
        isAnswer = re.search(r"[?&](code|error)=", url)
        if isAnswer and not comeBack:
            return url
        try:
            with opener.open(url, form, timeout=30) as response:
                page = response.read().decode()
        except HTTPError as error:
            with error:
                assert "location" in error.headers, error.read()
                url, form = urljoin(url, error.headers["location"]), None
            continue
        if isAnswer:
            return url
        prompt = re.search(r'name="prompt" value="(\w+)"', page)[1]
        url = urljoin(url, re.search(r'<form[^>]* action="([^"]+)"', page)[1])
        form = urlencode({"prompt": prompt, "login": "ann", "password": "any"}).encode()
    raise AssertionError("the login pages never ended")


if __name__ == "__main__":
    logIn(sys.argv[1])
