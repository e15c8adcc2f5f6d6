"""A loopback XYZ, WMS and WMTS server over one GeoTIFF. It runs as a process of its own.

The path's first part sets its manner, and anything after a dot in it only makes a new address: ok,
slow, stuck, locked (it wants a password), flaky (a request fails the first time), broken (one
column of tiles always fails), a status such as 403 (it always answers so), ban403 (the same after a
few tiles), limit1 (once, it wants a pause of so many seconds), until1 (it names a date), top16 (no
finer level exists), patchy (one column of tiles lacks level 17) or island (no tiles exist far from
the scene).
MANNER/log lists the time, path and status of each request for a picture.
"""

import base64
import json
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import numpy as np
from osgeo import gdal

gdal.UseExceptions()
gdal.SetConfigOption("GDAL_PAM_ENABLED", "NO")
HALF_WORLD = 20037508.342789244
LOGIN = "Basic " + base64.b64encode(b"ann:open sesame").decode()
ZOOMS = range(19)
WMS = """<WMS_Capabilities version="1.3.0" xmlns="http://www.opengis.net/wms"
 xmlns:xlink="http://www.w3.org/1999/xlink"><Service><Name>WMS</Name><Title>t</Title></Service>
<Capability><Request><GetMap><Format>image/png</Format><DCPType><HTTP><Get>
<OnlineResource xlink:href="{base}/wms?"/></Get></HTTP></DCPType></GetMap></Request>
<Layer><Name>scene</Name><Title>t</Title><CRS>EPSG:32619</CRS>
<BoundingBox CRS="EPSG:32619" minx="320000" miny="4699360" maxx="320640" maxy="4700000"/>
</Layer></Capability></WMS_Capabilities>"""
MATRIX = """<TileMatrix><ows:Identifier>{z}</ows:Identifier><ScaleDenominator>{scale}
</ScaleDenominator><TopLeftCorner>-{half} {half}</TopLeftCorner><TileWidth>256</TileWidth>
<TileHeight>256</TileHeight><MatrixWidth>{n}</MatrixWidth><MatrixHeight>{n}</MatrixHeight>
</TileMatrix>"""
WMTS = """<Capabilities xmlns="http://www.opengis.net/wmts/1.0" version="1.0.0"
 xmlns:ows="http://www.opengis.net/ows/1.1"><Contents><Layer><ows:Identifier>scene</ows:Identifier>
<ows:WGS84BoundingBox><ows:LowerCorner>-180 -85</ows:LowerCorner>
<ows:UpperCorner>180 85</ows:UpperCorner></ows:WGS84BoundingBox>
<Style isDefault="true"><ows:Identifier>default</ows:Identifier></Style><Format>image/png</Format>
<TileMatrixSetLink><TileMatrixSet>web</TileMatrixSet></TileMatrixSetLink>
<ResourceURL format="image/png" resourceType="tile"
 template="{base}/{{TileMatrix}}/{{TileCol}}/{{TileRow}}"/></Layer>
<TileMatrixSet><ows:Identifier>web</ows:Identifier><ows:SupportedCRS>EPSG:3857</ows:SupportedCRS>
{matrices}</TileMatrixSet></Contents></Capabilities>"""


def endless(path, margin=640):
    """The scene mirrored on all sides, as a real service has no black edge."""
    source = gdal.Open(path)
    values = np.pad(source.ReadAsArray(), ((0, 0), (margin, margin), (margin, margin)), "symmetric")
    wide = gdal.Translate("/vsimem/wide.tif", source, srcWin=(-margin, -margin, *values.shape[1:]))
    wide.WriteArray(values)
    return wide.GetDescription()


SOURCE = endless(sys.argv[1])
IN_MERCATOR = gdal.Warp("", SOURCE, format="VRT", dstSRS="EPSG:3857").GetGeoTransform()
#: Of all the imagery in Web Mercator: its middle, and half of its side.
REACH = 1320
MIDDLE = np.add(IN_MERCATOR[::3], (REACH, -REACH))
#: The GDAL of QGIS 3.40 crashes when threads that come and go do the warping.
PAINTER = ThreadPoolExecutor(1)


def render(*arguments, **more):
    return PAINTER.submit(paint, *arguments, **more).result()


def paint(crs, bounds, width, height, **more):
    options = {"dstSRS": crs, "outputBounds": bounds, "width": width, "height": height}
    warped = gdal.Warp("", SOURCE, format="MEM", resampleAlg="cubic", **options, **more)
    with tempfile.NamedTemporaryFile(suffix=".png") as file:
        gdal.Translate(file.name, warped, creationOptions=["ZLEVEL=1"])
        return Path(file.name).read_bytes()


def is_missing(manner, z, x):
    if manner == "patchy":
        return z == 17 and x % 3 == 0
    return manner.startswith("top") and z > int(manner[3:])


class Handler(BaseHTTPRequestHandler):
    seen: set = set()  # noqa: RUF012
    logs: dict = defaultdict(list)  # noqa: RUF012
    log = None

    def do_GET(self):
        url = urlsplit(self.path)
        _, name, *rest = url.path.split("/")
        manner = name.split(".")[0]
        if rest == ["log"]:
            return self.answer(200, json.dumps(self.logs[name]).encode(), "application/json")
        query = {key.upper(): value for key, value in parse_qsl(url.query)}
        base = f"http://{self.headers['Host']}/{name}"
        if manner == "locked" and self.headers["Authorization"] != LOGIN:
            return self.answer(403)
        if rest == ["WMTSCapabilities.xml"]:
            scale = 2 * HALF_WORLD / 256 / 0.00028
            matrices = (
                MATRIX.format(z=z, n=2**z, half=HALF_WORLD, scale=scale / 2**z) for z in ZOOMS
            )
            return self.answer(
                200, WMTS.format(base=base, matrices="".join(matrices)).encode(), "text/xml"
            )
        if query.get("REQUEST") == "GetCapabilities":
            return self.answer(200, WMS.format(base=base).encode(), "text/xml")
        self.log = self.logs[name]
        if refusal := self.refusal(manner):
            return self.answer(refusal[0], retry_after=refusal[1])
        time.sleep({"slow": 0.3, "stuck": 20}.get(manner, 0))
        if manner == "flaky" and self.path not in self.seen:
            self.seen.add(self.path)
            return self.answer(404)
        if rest == ["wms"]:
            bounds = list(map(float, query["BBOX"].split(",")))
            return self.answer(
                200, render(query["CRS"], bounds, int(query["WIDTH"]), int(query["HEIGHT"]))
            )
        z, x, y = map(int, rest)
        if manner == "broken" and x % 3 == 0:
            return self.answer(500)
        if is_missing(manner, z, x):
            return self.answer(404)
        side = 2 * HALF_WORLD / 2**z
        left, top = x * side - HALF_WORLD, HALF_WORLD - y * side
        is_far = abs(MIDDLE - (left + side / 2, top - side / 2)).max() > REACH + side / 2
        if manner == "island" and is_far:
            return self.answer(404)
        bounds = (left, top - side, left + side, top)
        return self.answer(200, render("EPSG:3857", bounds, 256, 256, dstAlpha=manner == "island"))

    def refusal(self, manner):
        """A status and a Retry-After header, or None."""
        if manner.isdigit():
            return int(manner), None
        if manner.startswith("until"):
            return 429, self.date_time_string(time.time() + int(manner[5:]))
        if manner.startswith("ban") and len(self.log) >= 8:
            return int(manner[3:]), None
        if manner.startswith("limit") and len(self.log) >= 3:
            first = next((when for when, _, code in self.log if code == 429), time.time())
            if time.time() < first + int(manner[5:]):
                return 429, manner[5:]
        return None

    def answer(self, code, body=b"", kind="image/png", retry_after=None):
        if self.log is not None:
            self.log.append((time.time(), self.path, code))
        self.send_response(code)
        if retry_after:
            self.send_header("Retry-After", retry_after)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


ThreadingHTTPServer.request_queue_size = 128  # Qt opens six at once, and the default is five
server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
