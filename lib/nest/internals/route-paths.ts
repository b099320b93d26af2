import { RequestMethod, type Type } from '@nestjs/common';
import { MODULE_PATH, VERSION_METADATA } from '@nestjs/common/constants.js';
import { RoutePathFactory } from '@nestjs/core/router/route-path-factory.js';
import { isClass, methodsOf, type Method } from '../reflection.js';
import type { Container } from './container.js';
import { METHOD_METADATA, PATH_METADATA } from './metadata.js';

export interface MountedRoute {
  type: Type;
  key: string;
  handler: Method;
  /** Such as `'GET'` or `'ALL'`. */
  verb: string;
  /** With the prefix of `RouterModule` and the version of URI versioning. */
  paths: string[];
}

/** Where Nest mounts each handler, under the given global prefix. */
export function mountedRoutes({ modules, config }: Container, globalPrefix: string): MountedRoute[] {
  const factory = new RoutePathFactory(config);
  const versioningOptions = config.getVersioning();
  return [...modules.values()].flatMap(({ metatype: module, controllers }) => {
    const modulePath: string | undefined =
      Reflect.getMetadata(MODULE_PATH + modules.applicationId, module) ??
      Reflect.getMetadata(MODULE_PATH, module);
    const types = [...controllers.values()].map(({ metatype }) => metatype).filter(isClass);
    return types.flatMap((type) =>
      [...methodsOf(type)].flatMap(([key, handler]) => {
        const method = Reflect.getMetadata(METHOD_METADATA, handler) as RequestMethod | undefined;
        if (method === undefined) return [];
        const common = {
          globalPrefix,
          modulePath,
          versioningOptions,
          controllerVersion: Reflect.getMetadata(VERSION_METADATA, type) ?? versioningOptions?.defaultVersion,
          methodVersion: Reflect.getMetadata(VERSION_METADATA, handler),
        };
        const paths = pathsOf(type).flatMap((ctrlPath) =>
          pathsOf(handler).flatMap((methodPath) =>
            factory.create({ ...common, ctrlPath, methodPath }, method),
          ),
        );
        return { type, key, handler, verb: RequestMethod[method], paths };
      }),
    );
  });
}

const pathsOf = (target: object): string[] => [Reflect.getMetadata(PATH_METADATA, target) ?? ''].flat();
